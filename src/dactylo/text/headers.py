"""Looking for a header in what is not being read as a table: an old output, or a stream's lines."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from dactylo.errors import DactyloError, without_logs
from dactylo.tables.cells import name_key
from dactylo.tables.table import open_table
from dactylo.text.data.column_chooser import USUAL_NAMES


def has_columns(path: Path, names: Collection[str]) -> bool:
    """Return whether a file is a table whose header has all these names."""
    return set(map(name_key, names)) <= set(map(name_key, _header(path, names)))


def is_header(line: str, expected: Collection[str]) -> bool:
    """Return whether a line looks like a CSV header, which may have the `expected` names."""
    names = set(map(name_key, expected)).union(*USUAL_NAMES.values())
    with TemporaryDirectory() as folder:
        path = Path(folder, "line.csv")
        path.write_text(line, "utf-8", "replace")
        header = _header(path, names)
    is_prose = re.search(r"[,;|] |\d,\d", line)
    return not names.isdisjoint(map(name_key, header)) or (len(header) > 1 and not is_prose)


def _header(path: Path, names: Collection[str]) -> Sequence[str]:
    """Return the names in a file's header, or none if it has none or is no table."""
    try:
        with without_logs():
            table = open_table(path, names)
    except (DactyloError, OSError):
        return ()
    return table.columns if table.has_header else ()
