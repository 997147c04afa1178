"""Data set folders: a `train.csv` whose rows name clips in Parquet files or videos."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dactylo.errors import DactyloError, counted, notes
from dactylo.spelling.landmarks import FPS, Floats, no_hands
from dactylo.spelling.read.arrays import FPS_RANGE, prepare
from dactylo.spelling.read.parquet import ClipId, as_id, is_parquet, read_landmarks
from dactylo.tables.delimited import read_text
from dactylo.tables.named import Row, read_table

KAGGLE_ALPHABET = " !#$%&'()*+,-./0123456789:;=?@[_abcdefghijklmnopqrstuvwxyz~"
INDEX_FILE = "train.csv"
ALPHABET_FILE = "character_to_prediction_index.json"


@dataclass(frozen=True)
class Entry:
    """One row of `train.csv`."""

    row: Row
    path: Path
    id: ClipId
    phrase: str
    signer: str | None
    fps: float
    aspect: float


@dataclass(frozen=True)
class DataSet:
    """Clips with their phrases, and the characters that a phrase may have."""

    entries: list[Entry]
    alphabet: str


def is_dataset(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in {".csv", ".tsv"}


def read_entries(
    path: Path, required: Sequence[str] = ("path",), fps: float = FPS, aspect: float = 1.0
) -> list[Entry]:
    """The rows of a folder's `train.csv`, or of a table named directly.

    `fps` and `aspect` stand in where a row gives none.
    """
    if not path.exists():
        raise DactyloError(f"{path} does not exist.")
    table = path / INDEX_FILE if path.is_dir() else path
    if not is_dataset(path) or not table.is_file():
        raise DactyloError(
            f"{path} is not a data set: that is a folder with a {INDEX_FILE} of path and phrase."
        )
    entries = [_entry(row, fps, aspect) for row in read_table(table, required)]
    if not entries:
        raise DactyloError(f"{table} has a header and no clips.")
    return entries


def read_dataset(path: Path) -> DataSet:
    """The rows that have a phrase, checked against the data set's alphabet."""
    entries = read_entries(path, ("path", "phrase"))
    table = entries[0].row.path
    alphabet = _read_alphabet(table.with_name(ALPHABET_FILE))
    for entry in entries:
        if outside := [char for char in entry.phrase if char not in alphabet]:
            raise entry.row.error(
                f"the phrase {entry.phrase!r} has {outside[0]!r}, which is outside the alphabet. "
                f"Correct the phrase, or list the character in {ALPHABET_FILE}."
            )
    labelled = [entry for entry in entries if entry.phrase]
    if not labelled:
        raise DactyloError(f"{table} has no phrases.")
    if blank := len(entries) - len(labelled):
        notes.warning(f"{table}: skipped {counted(blank, 'row')} without a phrase.")
    return DataSet(labelled, alphabet)


def stored_clips(entries: Sequence[Entry]) -> Iterator[tuple[int, Floats | None]]:
    """Each entry's position and prepared frames, or None for a video. Files are read once each."""
    by_file = defaultdict(list)
    for position, entry in enumerate(entries):
        by_file[entry.path].append(position)
    for path, positions in by_file.items():
        if not is_parquet(path):
            yield from ((position, None) for position in positions)
            continue
        clips = read_landmarks(path)
        absent = 0
        for position in positions:
            entry = entries[position]
            if len(clips) > 1 and entry.id is None:
                raise entry.row.error(f"{path} holds many clips, so the row needs a sequence_id.")
            whole = entry.id is None or list(clips) == [None]
            frames = next(iter(clips.values())) if whole else clips.get(entry.id)
            if frames is None:  # Parquet can store a clip without frames only by leaving it out
                absent, frames = absent + 1, no_hands(0)
            yield position, prepare(frames, entry.fps, entry.aspect)
        if absent:
            notes.warning(
                f"{path} has no frames for {counted(absent, 'sequence_id')} of the table."
            )


def as_phrase(text: str) -> str:
    """Fingerspelling has no capitals, and one space at a time."""
    return " ".join(text.lower().split())


def _entry(row: Row, fps: float, aspect: float) -> Entry:
    path = row.path.parent / row["path"].replace("\\", "/")
    if not path.is_file():
        raise row.error(f"there is no file {path}." if row["path"] else "the path is empty.")
    own_fps = _number(row, "fps", row["fps"].replace(",", "."), FPS_RANGE)
    # No side of a picture is a fraction, so a mark before three digits groups thousands.
    width, height = (
        _number(row, side, re.sub(r"\D(?=\d{3}\b)", "", row[side]).replace(",", "."), (1, 100_000))
        for side in ("width", "height")
    )
    signer = as_id(row["participant_id"])
    return Entry(
        row,
        path,
        as_id(row["sequence_id"]),
        as_phrase(row["phrase"]),
        None if signer is None else str(signer),
        own_fps or fps,
        width / height if width and height else aspect,
    )


def _number(row: Row, column: str, text: str, limits: tuple[int, int]) -> float | None:
    if not text:
        return None
    low, high = limits
    if not re.fullmatch(r"\d+\.?\d*([eE][+-]?\d+)?", text) or not low <= float(text) <= high:
        raise row.error(f"{column} is {row[column]!r}. Give {low} to {high:,}, or leave it empty.")
    return float(text)


def _read_alphabet(path: Path) -> str:
    if not path.exists():
        return KAGGLE_ALPHABET
    try:
        numbers = json.loads(read_text(path))
        characters = sorted(numbers, key=numbers.get)
    except (ValueError, AttributeError, TypeError):
        characters = []
    if not characters or any(len(char) != 1 for char in characters):
        raise DactyloError(f'{path} must number single characters, as in {{"a": 0, "b": 1}}.')
    return "".join(characters)
