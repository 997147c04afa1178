"""Time and memory at one and at ten times a size, over a table's rows, repeated and numbered.

python benchmarks/scale.py QUORA_TRAIN_CSV
"""

import csv
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import Cost, command, heading, megabytes_now, request, row, seconds

from dactylo.tables.options import TableOptions
from dactylo.text.data.splits import load_training_data

USUAL, WHOLE = 32_000, 1_300_000


def repeated(table: Path, count: int, folder: Path) -> Path:
    """Numbered, as a text that comes twice is read once."""
    with table.open(newline="", encoding="utf-8") as file:
        rows = [(each["question_text"], each["target"]) for each in csv.DictReader(file)]
    with (path := folder / f"{count}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        writer.writerows(
            (f"{text} {n}", label) for n, (text, label) in zip(range(count), cycle(rows))
        )
    return path


def show(work: str, *costs: Cost) -> None:
    small, large = (f"{each.seconds:.1f} s, {each.megabytes:,.0f} MB" for each in costs)
    row(work, small, large, f"{costs[1].seconds / costs[0].seconds:.1f}")


def reading(table: Path) -> Cost:
    kept = []
    taken = seconds(lambda: kept.append(load_training_data(table, None, TableOptions(), request())))
    return Cost(taken, megabytes_now())


def main(table: Path) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        tables = [repeated(table, count, folder) for count in (USUAL, 10 * USUAL)]
        heading("Work", f"{USUAL:,} rows", f"{10 * USUAL:,} rows", "Ratio of times")
        show("Reading and splitting", *map(reading, tables))
        flags = ["--out", folder / "m", "--overwrite"]
        linear = [*flags, "--backbone", "tfidf", "--epochs", 1]
        show(
            "Training `tfidf` for an epoch", *(command("train", "text", t, *linear) for t in tables)
        )
        output = ["--output", folder / "labelled.csv"]
        show(
            "Classifying with it", *(command("classify", folder / "m", t, *output) for t in tables)
        )
        whole = repeated(table, WHOLE, folder)
        cost = command("train", "text", whole, *flags, "--minutes", 4, "--valid-share", 0.002)
        print(
            f"MiniLM on {WHOLE:,} rows: {cost.seconds / 60:.1f} min, {cost.megabytes / 1000:.1f} GB"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
