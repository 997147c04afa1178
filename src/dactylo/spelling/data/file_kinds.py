"""Tells photos, videos, landmark files and handshapes apart, and lists those in a folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from dactylo.errors import DactyloError, abbreviate, logger, pluralize
from dactylo.files import is_hidden
from dactylo.tables.parquet import parquet_columns

_PHOTO_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif"}
_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".ogv", ".flv", ".wmv", ".gif", ".dv", ".mxf"),
}
_PARQUET_SUFFIXES = {".parquet", ".pq"}
_LISTED_SUFFIXES = {
    *_PHOTO_SUFFIXES,
    ".heic",
    ".heif",
    *_VIDEO_SUFFIXES,
    *_PARQUET_SUFFIXES,
    ".npy",
}

_HEIC = re.compile(rb"....ftyp(heic|heix|mif1)", re.DOTALL)
_PHOTO = re.compile(
    rb"\xff\xd8\xff|BM....\0{4}|II\*\0|MM\0\*|\x89PNG|RIFF....WEBP|....ftypavif|" + _HEIC.pattern,
    re.DOTALL,
)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in _PARQUET_SUFFIXES


def is_handshapes(path: Path) -> bool:
    """Return whether a path is a Parquet file of handshapes."""
    return "label" in _column_names(path)


def is_tracked_handshapes(path: Path) -> bool:
    """Return whether a path is a file of handshapes that `track` made from a user's photos."""
    return {"label", "tracked_from"} <= _column_names(path)


def _column_names(path: Path) -> set[str]:
    if not (path.is_file() and is_parquet(path)):
        return set()
    return {name.strip().lower() for name in parquet_columns(path)}


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def is_photo(path: Path) -> bool:
    """Return whether a file is a photo, by its suffix or its first bytes."""
    return path.suffix.lower() in _PHOTO_SUFFIXES or bool(_PHOTO.match(first_bytes(path)))


def is_heic(path: Path) -> bool:
    return bool(_HEIC.match(first_bytes(path)))


def first_bytes(path: Path) -> bytes:
    """Return enough of a file's start to tell its format, or nothing if it is no file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(128)


def list_files(folder: Path, quiet: bool = False) -> list[Path]:
    """List the videos, photos and landmark files in a folder and below it, with 2 before 10."""
    found, others = list[Path](), list[Path]()
    for path in _walk(folder):
        (found if path.suffix.lower() in _LISTED_SUFFIXES else others).append(path)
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


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files that are not hidden. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir(), key=_natural_order):
        if not is_hidden(path):
            yield from _walk(path, (*above, real)) if path.is_dir() else [path]


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name.lower()), path.name
