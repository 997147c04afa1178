"""Reading text files: CSV, TSV and plain lines."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from dactylo.errors import DactyloError, arg, require_file
from dactylo.tables.cells import MAX_CHARACTERS, Record

ONE_COLUMN = "\x1f"
"""The delimiter of a file with one column: a control character that texts do not hold."""

_DELIMITERS = "\t|;,"
"""A tie goes to the earlier one, which is less likely to be punctuation or a decimal comma."""
_SAMPLE_LINES = 200
_MAX_LINE_CHARACTERS = 20 * MAX_CHARACTERS
"""A file with no line ends is refused at this length, before it fills the memory."""


@dataclass(frozen=True)
class TextFile:
    """A file whose decoding errors become messages that name it."""

    path: Path
    encoding: str | None = None
    """None means UTF-8, for a caller that offers the user no `encoding` argument."""

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        require_file(self.path)
        name = self.encoding or "utf-8"
        try:
            with self.path.open(encoding=_codec(name), newline=newline) as file:
                if "\0" in file.read(4):
                    raise UnicodeError  # UTF-16 without a BOM decodes as UTF-8, but to nonsense
                file.seek(0)
                yield file
        except UnicodeError as error:
            hint = f", or give {arg('encoding')}, such as cp1252 or utf-16" if self.encoding else ""
            raise DactyloError(
                f"Cannot read {self.path}: it is not {name.upper()}. Save it as UTF-8{hint}."
            ) from error

    def lines(self) -> Iterator[str]:
        """Yield the lines without their line ends."""
        return (line.removesuffix("\n") for line in self.ended_lines())

    def ended_lines(self, newline: str | None = None) -> Generator[str, None, None]:
        """Yield the lines with their line ends."""
        with self.open(newline) as file:
            read_line = partial(file.readline, _MAX_LINE_CHARACTERS + 1)
            for number, line in enumerate(iter(read_line, ""), 1):
                if len(line) > _MAX_LINE_CHARACTERS:
                    raise DactyloError(
                        f"{self.path}, line {number}: it is over {_MAX_LINE_CHARACTERS:,} "
                        f"characters. A text may have {MAX_CHARACTERS:,}."
                    )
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
    quoted: bool = True
    spaced: bool = False
    """Whether it was typed with a space after each delimiter."""

    def records(self) -> Iterator[Record]:
        """Yield the rows as they are in the file, ragged and empty ones included."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
        with closing(self.file.ended_lines(newline="")) as lines:
            reader = csv.reader(
                lines,
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                skipinitialspace=self.spaced,
                strict=True,
            )
            lines_read = 0
            try:
                for record in reader:
                    yield record
                    lines_read = reader.line_num
            except csv.Error as error:
                raise DactyloError(
                    f"{self.file.path}, line {lines_read + 1}: a quote is not closed at the end of "
                    f"its cell, or the cell is over {MAX_CHARACTERS:,} characters. Put quotes "
                    "around the whole cell, and double those inside it."
                ) from error


def dialect(file: TextFile, delimiter: str | None) -> Delimited:
    """Work out how to split a file. The delimiter is guessed if none is given."""
    table = Delimited(file, delimiter or _guess_delimiter(file))
    if table.delimiter != "\t":
        return table
    # TSV has no quoting by definition, yet spreadsheets write some. Quotes count only if they
    # pair up, and no quoted cell swallows other rows.
    try:
        swallows_rows = any(
            "\t" in cell and "\n" in cell for record in table.records() for cell in record
        )
    except DactyloError:
        swallows_rows = True
    return replace(table, quoted=not swallows_rows)


def _guess_delimiter(file: TextFile) -> str:
    """Return the delimiter that splits the first lines most evenly.

    `csv.Sniffer` is misled by punctuation in texts, and its patterns can backtrack for minutes.
    """
    sample = list(islice(filter(str.strip, file.lines()), _SAMPLE_LINES))
    if file.path.suffix.lower() in {".tsv", ".tab"} and any("\t" in line for line in sample):
        return "\t"
    scores = {delimiter: _delimiter_score(sample, delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def _delimiter_score(lines: list[str], delimiter: str) -> float:
    """Return the share of rows that a delimiter splits, plus the share that it splits alike.

    The first term keeps a table with ragged rows ahead of a mark that only some texts hold.
    """
    # A wrong delimiter leaves quotes inside cells, which ends a strict reading. TSV allows them.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=delimiter != "\t")
    widths, lines_read = [], 0
    with suppress(csv.Error):
        for record in reader:
            widths.append(len(record))
            lines_read = reader.line_num
    rows = len(widths) + len(lines) - lines_read  # a line after an error counts as not split
    counts = Counter(width for width in widths if width > 1)
    return (counts.total() + max(counts.values())) / rows if counts else 0
