"""Reading text files: CSV, TSV and plain lines."""

import codecs
import csv
import io
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from dactylo.errors import DactyloError, arg, require_file
from dactylo.kinds import DECOMPRESSORS, Kind, kind_of
from dactylo.tables.cells import MAX_CHARACTERS, Record, unescape_formula

_MAX_LINE_CHARACTERS = 20 * MAX_CHARACTERS
"""A file with no line ends is refused at this length, before it fills the memory."""
_MAX_HELD_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 18
_CONTEXT_BYTES = 1 << 12
"""The ASCII before the first other byte shows the language, and so the likely encoding."""
_MAX_SKIPPED_SAMPLES = 1 << 10
"""A file that is ASCII for this long, which is 268 MB, is taken for UTF-8."""
_FENCE = re.compile(r"\s*```[\w-]* *\n")


@dataclass(frozen=True)
class TextFile:
    """A file, perhaps compressed, whose decoding errors become messages that name it.

    A small one is read from the disk once. A large one is streamed on every pass.
    """

    path: Path
    encoding: str | None = None
    """What the user says that it is. See `_codec_of`."""
    remedy: str = "Save it as UTF-8"
    fence_lines: int = 0
    """The lines up to the end of a Markdown code fence that opens the file, which is not read."""
    content: bytes | None = field(default=None, repr=False)
    copy: Path | None = None
    """Where the bytes of a stream are kept. `path` is then only what messages call it."""
    is_shard: bool = False
    """A shard is always streamed, as there may be thousands."""

    def __post_init__(self) -> None:
        if self.content is None:
            require_file(stored := Path(self))
            if stored.stat().st_size <= _MAX_HELD_BYTES and not self.is_shard:
                object.__setattr__(self, "content", stored.read_bytes())

    def __fspath__(self) -> str:
        return str(self.copy or self.path)

    @cached_property
    def kind(self) -> Kind:
        return kind_of(Path(self), self.content)

    @cached_property
    def codec(self) -> str:
        with self._open_bytes() as data:
            return _codec_of(data, self.encoding)

    @contextmanager
    def _open_bytes(self) -> Iterator[Any]:
        with Path(self).open("rb") if self.content is None else io.BytesIO(self.content) as file:
            if not (decompressor := DECOMPRESSORS.get(self.path.suffix.lower())):
                yield file
                return
            try:
                with import_module(decompressor).open(file) as unpacked:
                    yield unpacked
            except (OSError, EOFError, zlib.error) as error:
                raise DactyloError(
                    f"Cannot read {self.path}: it is not a whole {self.path.suffix} file. If it is "
                    "already unpacked, take that suffix off its name."
                ) from error

    @contextmanager
    def _open(self, newline: str | None = None) -> Iterator[TextIO]:
        try:
            with (
                self._open_bytes() as data,
                io.TextIOWrapper(data, self.codec, None, newline) as file,
            ):
                yield file
        except UnicodeError as error:
            remedy = f"Leave out {arg('encoding')}" if self.encoding else self.remedy
            raise DactyloError(
                f"Cannot read {self.path}: it is not all text in {self.codec}. {remedy}."
            ) from error

    def unfenced(self) -> "TextFile":
        """Return the file without the code fence around it, if it was copied from Markdown."""
        fence = _FENCE.match(self.read(100))
        return replace(self, fence_lines=fence[0].count("\n")) if fence else self

    def read(self, limit: int = -1) -> str:
        """Return the text, or up to `limit` characters from its start."""
        with self._open() as file:
            text = file.read(limit)
        if self.fence_lines:
            return "".join(_inside_fence(io.StringIO(text), self.fence_lines))
        return text

    def is_longer(self, limit: int) -> bool:
        """Return whether it has more than `limit` bytes once unpacked, without holding them."""
        with self._open_bytes() as data:
            data.seek(limit)
            return bool(data.read(1))

    def lines(self) -> Iterator[str]:
        """Yield the lines without their line ends."""
        return (line.removesuffix("\n") for line in self.ended_lines())

    def ended_lines(self, newline: str | None = None) -> Generator[str, None, None]:
        """Yield the lines with their line ends."""
        with self._open(newline) as file:
            lines = iter(partial(file.readline, _MAX_LINE_CHARACTERS + 1), "")
            inside = _inside_fence(lines, self.fence_lines) if self.fence_lines else lines
            for number, line in enumerate(inside, self.fence_lines + 1):
                if len(line) > _MAX_LINE_CHARACTERS:
                    raise DactyloError(
                        f"{self.path}, line {number}: it is over {_MAX_LINE_CHARACTERS:,} "
                        f"characters. A text may have {MAX_CHARACTERS:,}."
                    )
                yield line.removeprefix("\ufeff")  # files that were joined each bring a BOM


def _inside_fence(lines: Iterable[str], opening: int) -> Iterator[str]:
    """Drop the `opening` lines, and a closing fence that only empty lines follow."""
    held: list[str] = []
    for line in islice(lines, opening, None):
        if line.strip():
            yield from held
            held = []
        if held or line.strip() == "```":
            held.append(line)
        else:
            yield line


def _is_ascii(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data[:2]  # UTF-16 has zeros between its letters


def _codec_of(data: BinaryIO, given: str | None) -> str:
    """Return the codec for some bytes, which is the `given` one unless they are plainly Unicode.

    That is because one `encoding` serves all of a command's files.
    """
    blocks = islice(iter(partial(data.read, _SAMPLE_BYTES), b""), _MAX_SKIPPED_SAMPLES)
    block = next(filterfalse(_is_ascii, blocks), b"")
    # chardet reads only the start of what it is given, so most of the ASCII is skipped.
    if not (first := re.search(rb"(?s)\A.?\0|[\x80-\xff]", block)):
        return given or "utf-8"
    import chardet  # slow to import

    sample = block[block.rfind(b"\n", 0, max(first.start() - _CONTEXT_BYTES, 0)) + 1 :] + data.read(
        _SAMPLE_BYTES
    )
    found = chardet.detect(sample, prefer_superset=True, compat_names=False)["encoding"]
    return found if found and found.startswith("utf") else given or found or "utf-8"


def read_text(path: Path) -> str:
    """Read a text file in any encoding."""
    return "".join(TextFile(path).ended_lines())


def stream_lines(blocks: Iterable[bytes], encoding: str | None) -> Iterator[list[str]]:
    """Yield a stream's lines in batches of all that have arrived, so a pipe never waits."""
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    try:
        for text in _decoded(iter(blocks), encoding):
            *lines, rest = (rest + newlines.decode(text)).split("\n")
            if len(rest) > MAX_CHARACTERS:
                lines, rest = [*lines, rest], ""
            yield lines
    except UnicodeError as error:
        raise DactyloError(
            f"Standard input is not all in one encoding. Name it with {arg('encoding')}, or give "
            "it as UTF-8."
        ) from error
    if newlines.decode("", final=True) or rest:
        yield [rest]


def _decoded(blocks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    """Decode a stream. Its codec is chosen at the first whole line that is not ASCII."""
    start = b""
    for block in blocks:
        start += block
        lines, ended, _ = start.rpartition(b"\n")
        if _is_ascii(start) and not encoding:
            yield start.decode()
            start = b""
        elif (ended and encoding) or not _is_ascii(lines) or len(start) > _SAMPLE_BYTES:
            break
    yield from codecs.iterdecode(chain([start], blocks), _codec_of(io.BytesIO(start), encoding))


@dataclass(frozen=True)
class Delimited:
    """A text file, with the rules that split it into cells."""

    file: TextFile
    delimiter: str
    quote: str | None = '"'
    spaced: bool = False
    """Whether it was typed with a space after each delimiter."""

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )

    def records(self) -> Iterator[Record]:
        """Yield the rows as they are in the file, ragged and empty ones included.

        The quote that keeps a spreadsheet from running a cell is no part of it.
        """
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
        with closing(self.file.ended_lines(newline="")) as lines:
            reader, lines_read = self.reader(lines), 0
            try:
                for record in reader:
                    for cell in record:
                        if "'" <= cell < "(":  # quicker than `startswith`
                            record = list(map(unescape_formula, record))
                            break
                    yield record
                    lines_read = reader.line_num
            except csv.Error as error:
                line = self.file.fence_lines + lines_read + 1
                raise DactyloError(
                    f"{self.file.path}, line {line}: a quote is not closed at the end of "
                    f"its cell, or the cell is over {MAX_CHARACTERS:,} characters. Put quotes "
                    "around the whole cell, and double those inside it."
                ) from error
