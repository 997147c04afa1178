"""Reading small tables whose columns have fixed names, such as a data set's index."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dactylo.errors import DactyloError
from dactylo.tables.cells import as_text, name_key, non_empty_cells
from dactylo.tables.table import open_table


@dataclass(frozen=True)
class Row:
    """A table's row, as stripped text under normalised column names."""

    path: Path
    number: int
    """Counted from 1 below the header, without empty rows."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: str) -> DactyloError:
        """Make an error that names this row."""
        return DactyloError(f"{self.path}, row {self.number}: {problem}")


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """Read the rows of a table whose header must name all the `required` columns."""
    table = open_table(path, required)
    names = [name_key(column) for column in table.columns]
    if not set(required) <= set(names):
        first = table.columns if table.has_header else non_empty_cells(next(table.rows()))
        raise DactyloError(
            f"{path} needs a header row that names {' and '.join(required)}. "
            f"Its first row is: {', '.join(first)[:200]}"
        )
    if duplicate := next((name for name in names if name and names.count(name) > 1), None):
        raise DactyloError(f"{path} has two columns named '{duplicate}'. Rename one.")
    return [
        Row(path, number, {k: as_text(cell).strip() for k, cell in zip(names, row, strict=True)})
        for number, row in enumerate(filter(non_empty_cells, table.rows()), 1)
    ]
