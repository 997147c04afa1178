"""Reading text files: CSV, TSV and plain lines."""

import codecs
import csv
import io
import math
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from dactylo.errors import DactyloError, arg, require_file
from dactylo.kinds import DECOMPRESSORS, Kind, kind_of
from dactylo.tables.cells import MAX_CHARACTERS, Record

_MAX_LINE_CHARACTERS = 20 * MAX_CHARACTERS
"""A file with no line ends is refused at this length, before it fills the memory."""
_CHUNK_CHARACTERS = 1 << 16
_MAX_HELD_BYTES = 1 << 20
_OTHER_ENCODINGS = {
    "utf-8": "cp1252 or utf-16",
    "cp1252": "utf-8, utf-16 or latin-1",
    "utf-16": "utf-8, utf-16-le or cp1252",
}
"""What to suggest when an encoding fails."""
_FENCE = re.compile(r"\s*```[\w-]* *\n")


@dataclass(frozen=True)
class TextFile:
    """A file, perhaps compressed, whose decoding errors become messages that name it.

    A small one is read from the disk once. A large one is streamed on every pass.
    """

    path: Path
    encoding: str | None = None
    """None means UTF-8, for a caller that offers the user no `encoding` argument."""
    remedy: str = "Save it as UTF-8"
    fence_lines: int = 0
    """The lines up to the end of a Markdown code fence that opens the file, which is not read."""
    content: bytes | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.content is None:
            require_file(self.path)
            if self.path.stat().st_size <= _MAX_HELD_BYTES:
                object.__setattr__(self, "content", self.path.read_bytes())

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.path, self.content)

    @contextmanager
    def _open_bytes(self) -> Iterator[Any]:
        with self.path.open("rb") if self.content is None else io.BytesIO(self.content) as file:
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
        name = self.encoding or "utf-8"
        try:
            with (
                self._open_bytes() as data,
                io.TextIOWrapper(data, _codec(name), newline=newline) as file,
            ):
                if "\0" in file.read(4):
                    raise UnicodeError  # UTF-16 without a BOM decodes as UTF-8, but to nonsense
                file.seek(0)
                yield file
        except UnicodeError as error:
            others = _OTHER_ENCODINGS.get(codecs.lookup(name).name, "utf-8, cp1252 or utf-16")
            hint = f", or give {arg('encoding')}, such as {others}" if self.encoding else ""
            raise DactyloError(
                f"Cannot read {self.path}: it is not {name.upper()}. {self.remedy}{hint}."
            ) from error

    def has_byte_order_mark(self) -> bool:
        with self._open_bytes() as data:
            marks = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
            return bool(data.read(3).startswith(marks))

    def unfenced(self) -> "TextFile":
        """Return the file without the code fence around it, if it was copied from Markdown."""
        fence = _FENCE.match(self.read(100))
        return replace(self, fence_lines=fence[0].count("\n")) if fence else self

    def read(self, limit: int) -> str:
        """Return up to `limit` characters from the start."""
        size = min(limit, _CHUNK_CHARACTERS)  # `read` allocates all that it is asked for
        with self._open() as file:
            chunks = islice(iter(partial(file.read, size), ""), math.ceil(limit / size))
            text = "".join(chunks)[:limit]
        if self.fence_lines:
            return "".join(_inside_fence(io.StringIO(text), self.fence_lines))
        return text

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


def _codec(encoding: str) -> str:
    """Return the codec for an encoding. UTF-8's skips the BOM that Windows programs write."""
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def read_text(path: Path) -> str:
    """Read a UTF-8 file."""
    return "".join(TextFile(path).ended_lines())


def stream_lines(stream: Any, encoding: str) -> Iterator[list[str]]:
    """Yield a binary stream's lines in batches of all that have arrived, so a pipe never waits."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(_codec(encoding))(), True)
    rest, block = "", b"start"
    try:
        while block:
            block = stream.read1(1 << 16)
            *lines, rest = (rest + decoder.decode(block, final=not block)).split("\n")
            if rest and (not block or len(rest) > MAX_CHARACTERS):
                lines, rest = [*lines, rest], ""
            yield lines
    except UnicodeError as error:
        raise DactyloError(
            f"Standard input is not {encoding.upper()}. Name its encoding with {arg('encoding')}."
        ) from error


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
        """Yield the rows as they are in the file, ragged and empty ones included."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
        with closing(self.file.ended_lines(newline="")) as lines:
            reader, lines_read = self.reader(lines), 0
            try:
                for record in reader:
                    yield record
                    lines_read = reader.line_num
            except csv.Error as error:
                line = self.file.fence_lines + lines_read + 1
                raise DactyloError(
                    f"{self.file.path}, line {line}: a quote is not closed at the end of "
                    f"its cell, or the cell is over {MAX_CHARACTERS:,} characters. Put quotes "
                    "around the whole cell, and double those inside it."
                ) from error
