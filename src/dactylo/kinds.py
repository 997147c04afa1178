"""Telling what kind of file a path is, by its suffix and its first bytes."""

import re
from enum import Enum
from pathlib import Path

DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2"}
"""The modules that read compressed text. They are imported on use, as some Pythons lack bz2."""
HEIC = re.compile(rb"....ftyp(heic|heix|mif1)", re.DOTALL)


class Kind(Enum):
    """Each kind of file, with its suffixes."""

    DELIMITED = ".csv .tsv .tab"
    JSON = ".json"
    JSON_LINES = ".jsonl .ndjson"
    PARQUET = ".parquet .pq"
    ARROW = ".arrow .arrows .feather .ipc"
    WORKBOOK = ".xlsx .xlsm"
    OTHER_WORKBOOK = ".xls .xlsb .ods .numbers"
    YAML = ".yaml .yml"
    XML = ".xml"
    ARCHIVE = ".zip .tar .tgz .7z .rar .xz .zst"
    ARRAY = ".npy"
    POSE = ".pose"
    PHOTO = ".jpg .jpeg .jfif .png .webp .bmp .tif .tiff .avif .heic .heif"
    VIDEO = (
        ".mp4 .m4v .mov .3gp .mkv .webm .avi .ts .mts .m2ts .mpg .mpeg .ogv .flv .wmv .gif .dv .mxf"
    )
    UNKNOWN = ""


_BY_SUFFIX = {suffix: kind for kind in Kind for suffix in kind.value.split()}
_TEXT = {Kind.DELIMITED, Kind.JSON, Kind.JSON_LINES, Kind.YAML, Kind.XML, Kind.UNKNOWN}
_SIGNATURES = {
    Kind.PARQUET: re.compile(rb"PAR1\x15"),
    Kind.ARRAY: re.compile(rb"\x93NUMPY"),
    Kind.PHOTO: re.compile(
        rb"\xff\xd8\xff|BM....\0{4}|II\*\0|MM\0\*|\x89PNG|RIFF....WEBP|....ftypavif|"
        + HEIC.pattern,
        re.DOTALL,
    ),
}
"""For the kinds that often have another's suffix. pandas' docs name a Parquet file `.gzip`."""


def kind_of(path: Path, start: bytes | None = None) -> Kind:
    """Return a file's kind. `start` is its first bytes, or `b""` to go by its name alone."""
    kind = _BY_SUFFIX.get(inner_suffix(path), Kind.UNKNOWN)
    if path.suffix.lower() in DECOMPRESSORS and kind not in _TEXT:
        kind = Kind.ARCHIVE
    if kind in _SIGNATURES:
        return kind
    start = first_bytes(path) if start is None else start
    return next((each for each in _SIGNATURES if _SIGNATURES[each].match(start)), kind)


def inner_suffix(path: Path) -> str:
    """Return the suffix in lower case, which is `.csv` for `a.csv.gz` too."""
    return (Path(path.stem) if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


def max_unpacked_bytes(path: Path) -> int:
    """Return how large a file that is read whole may be once unpacked.

    Real tables shrink about tenfold, and a file that is made to fill the memory far more.
    """
    return max(20_000_000, 100 * path.stat().st_size)


def first_bytes(path: Path) -> bytes:
    """Return enough of a file's start to tell its format, or nothing if it is no file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(128)
