"""Measures the peak memory of classifying ten thousand rows and a million rows."""

import argparse
import csv
import tempfile
from itertools import cycle
from pathlib import Path

from measure import command, heading, row, texts_in


def main(model: Path, table: Path) -> None:
    texts = texts_in(table)
    heading("Rows", "Rows a second", "Peak memory", "Beside the first")
    peaks = []
    for count in 10_000, 1_000_000:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "texts.csv")
            with path.open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file)
                writer.writerow(["id", "text"])
                # Each text is numbered, because duplicates are classified only once.
                writer.writerows((n, f"{text} {n}") for n, text in zip(range(count), cycle(texts)))
            cost = command("classify", model, path, "--output", Path(folder, "labelled.csv"))
        peaks.append(cost.megabytes)
        rate, ratio = count / cost.seconds, peaks[-1] / peaks[0]
        row(f"{count:,}", f"{rate:,.0f}", f"{cost.megabytes:.0f} MB", f"{ratio:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A text model's folder.")
    parser.add_argument("table", type=Path, help="A table of texts, which are repeated.")
    main(**vars(parser.parse_args()))
