"""Finding the videos, photos and landmark files in a folder, and the letter that each shows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from dactylo.errors import DactyloError, abbreviate, logger, pluralize
from dactylo.files import is_hidden, portable_name
from dactylo.kinds import Kind, kind_of
from dactylo.spelling.alphabet import as_letter
from dactylo.spelling.video.photos import is_photo
from dactylo.tables.parquet import parquet_columns

_LISTED = {Kind.VIDEO, Kind.PHOTO, Kind.PARQUET, Kind.ARRAY, Kind.POSE}


def is_handshapes(path: Path) -> bool:
    """Return whether a path is a Parquet file of handshapes."""
    return "label" in _column_names(path)


def is_tracked_handshapes(path: Path) -> bool:
    """Return whether a path is a file of handshapes that `track` made from a user's photos."""
    return {"label", "tracked_from"} <= _column_names(path)


def _column_names(path: Path) -> set[str]:
    if not (path.is_file() and kind_of(path) is Kind.PARQUET):
        return set()
    return {name.strip().lower() for name in parquet_columns(path)}


def list_files(folder: Path, quiet: bool = False) -> list[Path]:
    """List the videos, photos and landmark files in a folder and below it, with 2 before 10."""
    found, others = list[Path](), list[Path]()
    for path in _walk(folder):
        (found if kind_of(path, b"") in _LISTED else others).append(path)
    if not found:
        raise DactyloError(
            f"{folder} has no videos, photos or landmark files, and no train.csv that lists any."
        )
    if others and not quiet:
        names = abbreviate([path.relative_to(folder) for path in others])
        logger.warning(
            f"{folder}: skipped {pluralize(len(others), 'file')} other than videos, photos and "
            f"landmarks ({names})."
        )
    return found


def list_frames(folder: Path) -> list[Path]:
    """List the pictures in a folder of a video's frames, with 2 before 10."""
    files = (path for path in sorted(folder.iterdir(), key=_natural_order) if not is_hidden(path))
    if not (frames := [path for path in files if kind_of(path, b"") is Kind.PHOTO]):
        raise DactyloError(f"{folder} is a folder without frames, such as 0001.jpg and 0002.jpg.")
    return frames


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files that are not hidden. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir(), key=_natural_order):
        if not is_hidden(path):
            yield from _walk(path, (*above, real)) if path.is_dir() else [path]


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name.lower()), path.name


_COUNTERS = re.compile(r"[\d\s_().-]+")
"""What surrounds the name in `ana2`, `07-ana` and `ana (2)`."""
_CAMERA_PREFIXES = {"", "img", "image", "dsc", "pxl", "vid", "photo", "frame"}


def letter_of(path: Path) -> str | None:
    """Return the letter that a file's folder is named after, if it is."""
    return as_letter(path.absolute().parent.name)


def require_letter(path: Path) -> str:
    if (letter := letter_of(path)) is None:
        raise DactyloError(
            f"{path} is in the folder {path.absolute().parent.name!r}, which is not one letter. "
            "Name each folder after the one character that it shows, or move the file out."
        )
    return letter


def has_letter_folders(folder: Path) -> bool:
    """Return whether a folder holds `LETTER/` or `PERSON/LETTER/` folders.

    A number alone more often names a participant, so it counts only if its folder has photos.
    """
    subfolders = chain(folder.glob("*/"), folder.glob("*/*/"))
    return any(
        each.is_dir() and (not letter.isdigit() or any(map(is_photo, each.iterdir())))
        for each in subfolders
        if (letter := as_letter(each.name))
    )


def signers_of(paths: Sequence[Path]) -> list[str | None]:
    """Name the person in each file, where the names tell.

    In `PERSON/LETTER/*`, that is the outer folder. Otherwise it is the file's own name, without its
    numbers, if that recurs for half of the letters. `0.jpg` and `IMG_2041.jpg` name nobody.
    """
    outer = [path.absolute().parent.parent for path in paths]
    if len(set(outer)) > 1:
        return [portable_name(folder.name) for folder in outer]
    names = [portable_name(_COUNTERS.sub(" ", path.stem).strip().lower()) for path in paths]
    letters = defaultdict(set)
    for name, path in zip(names, paths, strict=True):
        letters[name].add(letter_of(path))
    needed = max(2, len({letter_of(path) for path in paths}) / 2)
    people = {name for name in names if len(letters[name]) >= needed} - _CAMERA_PREFIXES
    return [name if name in people else None for name in names]
