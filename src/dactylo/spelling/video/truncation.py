"""Checks a video file's length against the sizes that it states.

FFmpeg reads what there is of a Matroska, AVI or WMV file, and gives no error where it breaks off.
"""

from pathlib import Path
from typing import BinaryIO

_MATROSKA = bytes.fromhex("1a45dfa3")
_MATROSKA_SEGMENT = 0x18538067
_ASF = bytes.fromhex("3026b275")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_SIZE_OFFSET = 40
_HEADER_BYTES = 1 << 16


def lacks_bytes(path: Path) -> bool:
    """Return whether a file ends before it says that it does."""
    size = path.stat().st_size
    with path.open("rb") as file:
        header, stated = file.read(_HEADER_BYTES), 0
        if header.startswith(_MATROSKA):
            stated = _matroska_end(file, size)
        elif header.startswith(b"RIFF") and header[4:8] != b"\xff" * 4:  # as a pipe's writer sets
            stated = int.from_bytes(header[4:8], "little")
        elif header.startswith(_ASF) and _ASF_FILE_PROPERTIES in header:
            at = header.index(_ASF_FILE_PROPERTIES) + _ASF_SIZE_OFFSET
            stated = int.from_bytes(header[at : at + 8], "little")
    return size < stated


def _matroska_end(file: BinaryIO, size: int) -> int:
    """Return where the last element ends. Those of a live recording's unknown size are entered."""
    end = file.seek(0)
    while end < size:
        (name, _), (number, length) = _read_number(file), _read_number(file)
        if not length:  # FFmpeg finds its way past other damage, and reports it
            break
        unknown = 2 ** (7 * length) - 1
        is_known = number & unknown != unknown
        end = file.seek(number & unknown if is_known else 0, 1)
        if is_known and name == _MATROSKA_SEGMENT:
            break
    return end


def _read_number(file: BinaryIO) -> tuple[int, int]:
    """Read an EBML number and its length, which its first set bit gives, or `(0, 0)`."""
    first = int.from_bytes(file.read(1))
    length = 9 - first.bit_length() if first else 0
    return int.from_bytes(bytes([first]) + file.read(max(length - 1, 0))), length
