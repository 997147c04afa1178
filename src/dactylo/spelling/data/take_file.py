"""A take as the live page records it, and the JSON Lines file of takes that the page downloads."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dactylo.errors import DactyloError, first_error
from dactylo.spelling.data.arrays import as_hands
from dactylo.spelling.data.clip import MAX_TRAINING_FRAMES, Clip
from dactylo.spelling.data.landmarks import FPS, MAX_COORDINATE, POINTS, Floats, no_hands
from dactylo.spelling.data.parquet import ClipId
from dactylo.spelling.data.resampling import LiveFrames
from dactylo.tables.delimited import TextFile
from dactylo.tables.named import Row
from dactylo.tables.structured import json_objects

Coordinate = Annotated[float, Field(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]
Point = Annotated[list[Coordinate], Field(min_length=2, max_length=3)]
Hand = Annotated[list[Point], Field(min_length=POINTS, max_length=POINTS)]
Hands = Annotated[list[Hand], Field(max_length=2, description="0 to 2 hands of 21 [x, y, z].")]
Aspect = Annotated[float, Field(description="The picture's width over its height.")]

# Building a schema would slow every import of dactylo.
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Frame(BaseModel):
    model_config = _STRICT

    time: float = Field(description="In seconds.")
    hands: Hands


class Take(BaseModel):
    model_config = _STRICT

    phrase: str
    frames: list[Frame] = Field(fail_fast=True)
    aspect: Aspect = 1.0
    key: str = Field(
        "",
        pattern=r"^([0-9a-z][0-9a-z-]{0,63})?$",
        description="A take is saved once for each key.",
    )

    def timed_hands(self) -> Iterator[tuple[Floats, float]]:
        """Yield each frame's hands, `[0 to 2, 21, 3]` in square pixels, and its time."""
        return ((as_hands(frame.hands, self.aspect), frame.time) for frame in self.frames)


def resample_take(frames: Iterable[tuple[Floats, float]]) -> Floats:
    """Turn each frame's hands and time into `[frames, 2, 21, 3]` at 30 fps."""
    live, parts, length = LiveFrames(), [no_hands(0)], 0
    for hands, seconds in frames:
        skipped, due = live.push(hands, seconds)
        length += skipped + len(due)
        if length > MAX_TRAINING_FRAMES:
            limit = MAX_TRAINING_FRAMES // FPS
            raise DactyloError(
                f"A take may last {limit} seconds at most, and its times are seconds."
            )
        parts += [no_hands(skipped), due]
    return np.concatenate(parts)


def is_take_file(path: Path) -> bool:
    return path.suffix.lower() in {".jsonl", ".ndjson"}


def read_take_rows(path: Path) -> list[Row]:
    """Describe each take as a data set's `train.csv` would. Its `sequence_id` is its row."""
    return [row for row, _ in _read_takes(path)]


def read_take_clips(path: Path) -> dict[ClipId, Clip]:
    """Read each take's landmarks, by its `sequence_id`."""
    clips: dict[ClipId, Clip] = {}
    for row, take in _read_takes(path):
        try:
            clips[row.number] = Clip(resample_take(take.timed_hands()))
        except DactyloError as error:
            raise row.error(str(error)) from error
    return clips


def _read_takes(path: Path) -> Iterator[tuple[Row, Take]]:
    number = 0
    for number, fields in enumerate(json_objects(TextFile(path)), 1):
        row = Row(path, number, {"path": path.name, "sequence_id": str(number)})
        try:
            take = Take.model_validate(fields)
        except ValidationError as error:
            raise row.error(
                "this is not a take that the live page downloads, with a phrase and its frames "
                f"({first_error(error.errors()).removesuffix('.')})."
            ) from error
        yield Row(path, number, row.cells | {"phrase": take.phrase}), take
    if not number:
        raise DactyloError(f"{path} has no takes. Record some, and download it again.")
