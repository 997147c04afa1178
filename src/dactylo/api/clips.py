"""`load_clip` and `watch`: one clip as an array, and played back with what was read."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from dactylo.api.load import load_transcriber
from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.options import takes_options
from dactylo.spelling.data.arrays import as_clip
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.dataset import Entry, is_dataset, read_entries
from dactylo.spelling.data.files import as_id
from dactylo.spelling.data.landmarks import FPS, Floats
from dactylo.spelling.decoding.options import DecodingOptions
from dactylo.spelling.metrics import score_prediction
from dactylo.spelling.replay import Replay, make_replay
from dactylo.spelling.results import sketch_of
from dactylo.spelling.transcriber import Reader, Source, Transcriber, open_reader
from dactylo.tables.memory import TableSource

ClipInput = TableSource | ArrayLike


def load_clip(
    source: ClipInput,
    *,
    id: int | str | None = None,
    row: int | None = None,
    model: str | Path | Transcriber = "builtin",
    fps: float = FPS,
    aspect: float = 1.0,
) -> Floats:
    """Return a clip's hands as `model` gets them: `[frames, 2, 21, 3]`, NaN where there is none.

    They are upright, at 30 frames a second and in square pixels, so `transcribe` and `watch` take
    the array as it is. `source` is a file, an array, a data set, or a frame of a data set's rows.
    Of several clips it is the first, the one whose `sequence_id` is `id`, or that in `row`, counted
    from 1.
    """
    with open_reader(_loaded(model)) as reader:
        return reader.load(choose_clip(reader, source, id, row, fps, aspect)[0], whole=True).frames


@takes_options
def watch(
    source: ClipInput,
    *,
    id: int | str | None = None,
    row: int | None = None,
    model: str | Path | Transcriber = "builtin",
    fps: float = FPS,
    aspect: float = 1.0,
    **options: Unpack[DecodingOptions],
) -> Replay:
    """Read a clip, and return what a notebook plays: the hand, beside the letters that were read.

    The clip is chosen as for `load_clip`. One from a data set is shown with its true phrase.
    """
    with open_reader(_loaded(model), keep_hands=True, **options) as reader:
        chosen, entry = choose_clip(reader, source, id, row, fps, aspect)
        transcript = reader.read(chosen)
        if entry:
            prediction = score_prediction(entry.phrase, transcript.text, entry.signer, entry.origin)
        else:
            path = chosen.path.name if chosen.path else None
            prediction = replace(score_prediction("", transcript.text), id=chosen.id, path=path)
        if not chosen.clip and (sketch := sketch_of(transcript)):  # so that it is tracked once
            chosen = Source(chosen.path, clip=Clip(sketch.hands))
        replay = make_replay(reader.decoder, reader.load(chosen), prediction)
    return replace(replay, characters=transcript.characters)


def _loaded(model: str | Path | Transcriber) -> Transcriber:
    return model if isinstance(model, Transcriber) else load_transcriber(model)


def choose_clip(
    reader: Reader,
    source: ClipInput,
    id: int | str | None = None,
    row: int | None = None,
    fps: float = FPS,
    aspect: float = 1.0,
) -> tuple[Source, Entry | None]:
    """Return one clip of a source, with its row if that is a data set."""
    path = Path(source) if isinstance(source, str | PathLike) else None
    if not path and _is_array(source):
        _position("The array", [None], id, row)
        return Source(None, None, as_clip(cast(ArrayLike, source)), fps, aspect), None
    if path and not is_dataset(path) and not path.is_dir():
        sources = reader.sources_in(path, fps, aspect)
        return sources[_position(path, [each.id for each in sources], id, row)], None
    entries = read_entries(path or cast(Any, source), fps=fps, aspect=aspect)
    path = entries[0].row.path
    entry = entries[_position(path, [each.id for each in entries], id, row)]
    ((_, chosen),) = reader.sources_of([entry])
    return chosen, entry


def _is_array(source: Any) -> bool:
    """Tell landmarks from a table of clips, whose paths are no numbers."""
    if isinstance(source, list | tuple):
        return not (source and isinstance(source[0], Mapping))
    try:
        np.asarray(source, np.float32)
    except (TypeError, ValueError):
        return isinstance(source, np.ndarray)
    return True


def _position(
    name: object, ids: list[int | str | None], id: int | str | None, row: int | None
) -> int:
    if id is not None and row is not None:
        raise DactyloError(f"Choose the clip by {arg('id')} or by {arg('row')}, and not by both.")
    if id is not None:
        if as_id(id) in ids:
            return ids.index(as_id(id))
        known = abbreviate([each for each in ids if each is not None])
        advice = f"Its ids are {known}." if known else f"It has no ids, so give a {arg('row')}."
        raise DactyloError(f"{name} has no clip {id}. {advice}")
    if row is None and len(ids) > 1:
        logger.warning(f"{name} has {len(ids):,} clips. This is the first.")
    if row is not None and row not in range(1, len(ids) + 1):
        raise DactyloError(f"{name} has no row {row}. Its rows are 1 to {len(ids):,}.")
    return int(row or 1) - 1
