"""Measures the time that a report adds to evaluating 100,000 rows."""

import argparse
import csv
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import heading, row, seconds

import dactylo
from dactylo.api.evaluate import write_model_report

ROWS = 100_000


def main(model: Path, table: Path) -> None:
    """Measure only once, because most of the report's time goes into importing its libraries."""
    with TemporaryDirectory() as folder, table.open(newline="", encoding="utf-8") as source:
        large, report = Path(folder, "large.csv"), Path(folder, "report.html")
        header, *rows = csv.reader(source)
        with large.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *islice(cycle(rows), ROWS)])
        loaded, results = dactylo.load_classifier(model), []
        scoring = seconds(lambda: results.append(dactylo.evaluate(loaded, large)))
        drawing = seconds(
            lambda: write_model_report(loaded.folder, results[0], path=report, data_name=large.name)
        )
        heading("Evaluating", "The report", "Ratio", "Size")
        size = f"{report.stat().st_size / 1e6:.2f} MB"
        row(f"{scoring:.1f} s", f"{drawing:.1f} s", f"{drawing / scoring:.2f}", size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A text model's folder.")
    parser.add_argument("table", type=Path, help="A labelled CSV file, whose rows are repeated.")
    main(**vars(parser.parse_args()))
