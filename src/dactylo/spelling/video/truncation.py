"""Tells from a video file's own structure that it is cut short.

FFmpeg reads what there is of these formats, and gives no error where a file breaks off.
"""

import re
from pathlib import Path
from typing import BinaryIO

_MATROSKA_SEGMENT = 0x18538067
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_SIZE_OFFSET = 40
_OGG_HEADER_BYTES = 27
_END_BYTES = 1 << 17
"""How much of each end is read. No packet or page is longer."""

_LAST_TS_PACKETS = re.compile(rb"(G.{187}|G.{191})G.{187}\Z|(G.{203}){2}\Z", re.DOTALL)
"""Each starts with a G. Camcorders put 4 bytes before a packet, and some tuners 16 after it."""
_GIF_TRAILER = re.compile(rb"\0;[\0\s]*\Z")
_MPEG_PACK = b"\0\0\1\xba"
_MPEG_PACKET = re.compile(rb"\0\0\x01[\xbb-\xff](?=(..))", re.DOTALL)
_MPEG_PADDING = b"\0\1\xb9\xff"
"""The bytes of the end code, and of what fills up a disc's last sector."""


def lacks_bytes(path: Path, container: str) -> bool:
    """Return whether a file ends before it should. `container` is FFmpeg's name for its format."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(size - _END_BYTES, 0))
        tail = file.read()
        match container:
            case "matroska":
                return size < _matroska_end(file, size)
            case "avi" if head[4:8] != b"\xff" * 4:  # as a pipe's writer sets
                return size < int.from_bytes(head[4:8], "little")
            case "asf" if _ASF_FILE_PROPERTIES in head:
                at = head.index(_ASF_FILE_PROPERTIES) + _ASF_SIZE_OFFSET
                return size < int.from_bytes(head[at : at + 8], "little")
            case "mpegts":
                return not _LAST_TS_PACKETS.search(tail)
            case "gif":
                return not _GIF_TRAILER.search(tail)
            case "mpeg" if head.startswith(_MPEG_PACK):
                ends = (
                    each.end() + 2 + int.from_bytes(each[1]) for each in _MPEG_PACKET.finditer(tail)
                )
                return not any(len(tail.rstrip(_MPEG_PADDING)) <= end <= len(tail) for end in ends)
            case "ogg":
                page = tail[tail.rfind(b"OggS\0") :]
                header, rest = page[:_OGG_HEADER_BYTES], page[_OGG_HEADER_BYTES:]
                # The header ends with the number of segments, whose lengths follow it.
                return len(rest) < header[-1] + sum(rest[: header[-1]])
    return False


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
