"""Reads data set folders: a `train.csv` whose rows name clips in landmark files or videos."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize
from dactylo.files import named_paths, write_atomically
from dactylo.kinds import Kind, kind_of
from dactylo.spelling.alphabet import KAGGLE_ALPHABET, normalize_phrase, with_kaggle_first
from dactylo.spelling.data.arrays import FPS_RANGE
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.files import (
    HOLDS_HANDSHAPES,
    ClipId,
    as_id,
    check_clip_lengths,
    has_landmarks,
    read_landmark_file,
    read_take_rows,
)
from dactylo.spelling.data.folders import (
    has_letter_folders,
    is_handshapes,
    list_files,
    require_letter,
    signers_of,
)
from dactylo.spelling.data.landmarks import FPS, POINTS, no_hands
from dactylo.tables.cells import name_key
from dactylo.tables.delimited import read_text
from dactylo.tables.memory import Rows
from dactylo.tables.open import Row, open_table, read_table

INDEX_FILE = "train.csv"
SUPPLEMENTAL_FILE = "supplemental_metadata.csv"
ALPHABET_FILE = "character_to_prediction_index.json"
NO_LANDMARKS_IN_CSV = (
    "Landmarks are not read from CSV. Save them with numpy.save, as [frames, 21, 3] or "
    "[frames, 2, 21, 3], or as Parquet with Kaggle's column names."
)

_PICTURE_SIDE_RANGE = (1, 100_000)

T = TypeVar("T")

ClipSource = Path | Rows
"""A data set, or a frame with the columns of a `train.csv` that lies in the working folder."""


def name_of(source: ClipSource) -> Path:
    """Return what messages call a source."""
    return source if isinstance(source, Path) else Path(f"The {type(source).__name__}")


class Origin(NamedTuple):
    """What a user finds a clip by: its `sequence_id`, its path as typed, and its row."""

    id: ClipId
    path: str
    row: int | None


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

    @property
    def origin(self) -> Origin:
        if not self.row.cells:  # it was found in a folder, and no table lists it
            return Origin(self.id, self.path.relative_to(self.row.path).as_posix(), None)
        return Origin(self.id, self.row["path"], self.row.number)


@dataclass(frozen=True)
class DataSet:
    """The rows that have a phrase, and the characters that a phrase may have."""

    entries: list[Entry]
    alphabet: str


def is_dataset(path: Path) -> bool:
    """Return whether a path is a table of clips, a folder that has one, or a file of takes."""
    if path.is_dir():
        return (path / INDEX_FILE).is_file()
    return kind_of(path) in {Kind.DELIMITED, Kind.JSON_LINES}


def is_letter_folder(path: Path) -> bool:
    """Return whether a path is a folder without a table, whose files are sorted by letter."""
    return path.is_dir() and not is_dataset(path) and has_letter_folders(path)


def read_entries(
    path: ClipSource, required: Sequence[str] = ("path",), fps: float = FPS, aspect: float = 1.0
) -> list[Entry]:
    """Read the rows of a folder's `train.csv`, or of a table or a file of takes.

    A folder with a subfolder for each letter needs no table. `fps` and `aspect` are the defaults
    for rows that give none.
    """
    if not isinstance(path, Path):
        if named_paths(path):  # each has its own folder and alphabet
            raise DactyloError(
                "Name one data set. For several, join their rows in one table, with paths that "
                "start at its folder."
            )
        return _table_entries(path, required, fps, aspect)
    if not path.exists():
        raise DactyloError(f"{path} does not exist.")
    if kind_of(path) is Kind.JSON_LINES and path.is_file():
        return [_parse_entry(row, FPS, 1.0) for row in read_take_rows(path)]
    if is_letter_folder(path):
        return _letter_entries(path, fps, aspect)
    if is_handshapes(path):
        raise DactyloError(f"{path} {HOLDS_HANDSHAPES}")
    if not is_dataset(path):
        raise DactyloError(
            f"{path} is not a data set: that is a folder with a {INDEX_FILE} of path and phrase, "
            "or with a subfolder of photos for each letter."
        )
    return _table_entries(path / INDEX_FILE if path.is_dir() else path, required, fps, aspect)


def read_dataset(path: ClipSource, known: str = "") -> DataSet:
    """Read the rows that have a phrase, in the data set's alphabet or the `known` characters."""
    entries = read_entries(path, ("path", "phrase"))
    table, alphabet = entries[0].row.path, alphabet_of(entries)
    entries = [_in_alphabet(entry, alphabet + known) for entry in entries]
    labelled = [entry for entry in entries if entry.phrase]
    if not labelled:
        raise DactyloError(f"{table} has no phrases.")
    if blank := len(entries) - len(labelled):
        logger.warning(f"{table}: skipped {pluralize(blank, 'row')} without a phrase.")
    return DataSet(labelled, alphabet)


def clip_files(path: Path) -> list[Path]:
    """List the files that hold the clips of a data set, a plain folder or a single file."""
    if is_dataset(path):
        return list(group_by_file(read_entries(path)))
    return list_files(path, quiet=True) if path.is_dir() else [path]


def read_supplemental(source: ClipSource, wanted: bool) -> list[Entry]:
    """Read Kaggle's supplemental table if `wanted`, and otherwise log that there is one."""
    if not isinstance(path := source, Path):
        if wanted:
            raise DactyloError(
                f"{arg('supplemental', True)} needs a data set's folder. Leave it out, and add the "
                f"rows of {SUPPLEMENTAL_FILE} to the frame."
            )
        return []
    table = (path if path.is_dir() else path.parent) / SUPPLEMENTAL_FILE
    if not (is_dataset(path) and table.is_file() and table != path):
        if wanted and path.exists():
            raise DactyloError(
                f"{arg('supplemental', True)} needs a data set with a {SUPPLEMENTAL_FILE} beside "
                f"its {INDEX_FILE}, and {path} is not one. Leave the flag out."
            )
        return []
    if not wanted:
        logger.info(
            f"{table} lists more clips. Training with {arg('supplemental', True)} adds them."
        )
        return []
    return read_dataset(table).entries


def group_by_file(entries: Sequence[Entry]) -> dict[Path, list[int]]:
    """Map each file to the positions of its entries."""
    positions = defaultdict(list)
    for position, entry in enumerate(entries):
        positions[entry.path].append(position)
    return positions


def find_clip(entry: Entry, clips: Mapping[ClipId, T]) -> T | None:
    """Return the clip that an entry refers to among its file's `clips`, or None."""
    if len(clips) > 1 and entry.id is None:
        raise entry.row.error(f"{entry.path} holds many clips, so the row needs a sequence_id.")
    is_whole_file = entry.id is None or (len(clips) == 1 and None in clips)
    return next(iter(clips.values())) if is_whole_file else clips.get(entry.id)


def read_clips(entries: Sequence[Entry], body: bool = False) -> Iterator[tuple[int, Clip | None]]:
    """Yield each entry's position and raw clip, or None if it must be tracked, by file."""
    files = group_by_file(entries)
    for path, (first, *_) in files.items():
        if not path.exists():
            raise entries[first].row.error(f"there is no file {path}.")
    for path, positions in files.items():
        if not has_landmarks(path):
            yield from ((position, None) for position in positions)
            continue
        check_clip_lengths(path, max(entries[position].fps for position in positions))
        clips, absent = read_landmark_file(path, body), []
        for position in positions:
            clip = find_clip(entries[position], clips)
            if clip is None:  # Parquet can store a clip without frames only by leaving it out
                absent.append(entries[position].id)
            yield position, clip or Clip(no_hands(0))
        if absent:
            count = pluralize(len(absent), "sequence_id")
            logger.warning(f"{path} has no frames for {count} of the table: {abbreviate(absent)}.")


def _table_entries(
    table: ClipSource, required: Sequence[str], fps: float, aspect: float
) -> list[Entry]:
    entries = [_parse_entry(row, fps, aspect) for row in _read_index(table, required)]
    if not entries:
        raise DactyloError(f"{name_of(table)} has a header and no clips.")
    return entries


def _read_index(table: ClipSource, required: Sequence[str]) -> list[Row]:
    try:
        return read_table(table, required)
    except DactyloError as error:
        names = {name_key(column) for column in open_table(table, required).columns}
        if "path" in names or not (len(names) >= 2 * POINTS or {"x", "y"} <= names):
            raise
        raise DactyloError(f"{name_of(table)} holds landmarks. {NO_LANDMARKS_IN_CSV}") from error


def _letter_entries(folder: Path, fps: float, aspect: float) -> list[Entry]:
    files = list_files(folder)
    return [
        Entry(Row(folder, number, {}), file, None, require_letter(file), signer, fps, aspect)
        for number, (file, signer) in enumerate(zip(files, signers_of(files), strict=True), 1)
    ]


def _in_alphabet(entry: Entry, alphabet: str) -> Entry:
    """Check an entry's phrase. An alphabet may list an accent apart from its letter."""
    phrase = "".join(
        char if char in alphabet else unicodedata.normalize("NFD", char) for char in entry.phrase
    )
    if not set(phrase) <= set(alphabet):
        outside = next(char for char in entry.phrase if char not in alphabet)
        raise entry.row.error(
            f"the phrase {entry.phrase!r} has {outside!r}, which is outside the alphabet. "
            f"Correct the phrase, or list the character in {ALPHABET_FILE}."
        )
    return entry if phrase == entry.phrase else replace(entry, phrase=phrase)


def _parse_entry(row: Row, fps: float, aspect: float) -> Entry:
    path = row.path.parent / row["path"].replace("\\", "/")
    if not row["path"]:
        raise row.error("the path is empty.")
    row_fps = _parse_number(row, "fps", row["fps"].replace(",", "."), FPS_RANGE)
    width, height = _parse_pixels(row, "width"), _parse_pixels(row, "height")
    signer = as_id(row["participant_id"])
    return Entry(
        row,
        path,
        as_id(row["sequence_id"]),
        normalize_phrase(row["phrase"]),
        None if signer is None else str(signer),
        row_fps or fps,
        width / height if width and height else aspect,
    )


def _parse_pixels(row: Row, column: str) -> float | None:
    # Pixels are whole, so a mark before three digits is a thousands separator.
    text = re.sub(r"\D(?=\d{3}\b)", "", row[column]).replace(",", ".")
    return _parse_number(row, column, text, _PICTURE_SIDE_RANGE)


def _parse_number(row: Row, column: str, text: str, limits: tuple[int, int]) -> float | None:
    if not text:
        return None
    low, high = limits
    if not re.fullmatch(r"\d+\.?\d*([eE][+-]?\d+)?", text) or not low <= float(text) <= high:
        raise row.error(f"{column} is {row[column]!r}. Give {low} to {high:,}, or leave it empty.")
    return float(text)


def alphabet_of(entries: Sequence[Entry]) -> str:
    """Return the alphabet in the file beside the entries' table, or else Kaggle's."""
    table = entries[0].row.path
    if table.is_dir():  # of letter folders
        return " " + "".join(sorted({entry.phrase for entry in entries}))
    path = table.with_name(ALPHABET_FILE)
    if not path.exists():
        return KAGGLE_ALPHABET
    try:
        numbers = json.loads(read_text(path))
        listed = sorted(numbers, key=numbers.get)
        characters = [c if len(c) == 1 else unicodedata.normalize("NFC", c) for c in listed]
    except (ValueError, AttributeError, TypeError, RecursionError):
        characters = []
    if not characters or any(len(char) != 1 for char in characters):
        raise DactyloError(f'{path} must number single characters, as in {{"a": 0, "b": 1}}.')
    return "".join(characters)


def write_alphabet(folder: Path, characters: str) -> None:
    """Write a data set's alphabet file, with Kaggle's characters and then any others."""
    numbers = {char: number for number, char in enumerate(with_kaggle_first(characters))}
    write_atomically(folder / ALPHABET_FILE, json.dumps(numbers))
