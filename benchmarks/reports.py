"""What a report adds to evaluating 100,000 rows, made by repeating a table's.

python benchmarks/reports.py TEXT_MODEL LABELLED_CSV
"""

import csv
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import command, heading, row, spread

ROWS, ROUNDS = 100_000, 3


def main(model: Path, table: Path) -> None:
    with TemporaryDirectory() as folder, table.open(newline="", encoding="utf-8") as source:
        large, report = Path(folder, "large.csv"), Path(folder, "report.html")
        header, *rows = csv.reader(source)
        with large.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *islice(cycle(rows), ROWS)])
        pairs = [
            [
                command("evaluate", model, large, *flags).seconds
                for flags in ([], ["--report", report])
            ]
            for _ in range(ROUNDS)
        ]
        heading("Seconds without", "Seconds added", "Ratio", "Size")
        row(
            spread([bare for bare, _ in pairs], 1),
            spread([whole - bare for bare, whole in pairs], 1),
            spread([whole / bare for bare, whole in pairs]),
            f"{report.stat().st_size / 1e6:.2f} MB",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
