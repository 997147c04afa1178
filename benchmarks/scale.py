"""Measures the time and memory of the text commands on a table and on one ten times as long."""

import argparse
import csv
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import Cost, command, heading, megabytes_now, row, seconds, training_options

from dactylo.tables.options import TableOptions
from dactylo.text.data.training_data import Sources, load_training_data

BASE_ROWS = 32_000
FULL_QUORA_ROWS = 1_300_000


def repeated(table: Path, count: int, folder: Path) -> Path:
    """Write a table of `count` rows. Each text is numbered, because duplicates are read once."""
    with table.open(newline="", encoding="utf-8") as file:
        rows = [(each["question_text"], each["target"]) for each in csv.DictReader(file)]
    with (path := folder / f"{count}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["question_text", "target"])
        writer.writerows(
            (f"{text} {n}", label) for n, (text, label) in zip(range(count), cycle(rows))
        )
    return path


def show(work: str, *costs: Cost) -> None:
    small, large = (f"{each.seconds:.1f} s, {each.megabytes:,.0f} MB" for each in costs)
    row(work, small, large, f"{costs[1].seconds / costs[0].seconds:.1f}")


def reading(table: Path) -> Cost:
    kept = []
    taken = seconds(
        lambda: kept.append(load_training_data(Sources(table), TableOptions(), training_options()))
    )
    return Cost(taken, megabytes_now())


def main(table: Path) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        tables = [repeated(table, count, folder) for count in (BASE_ROWS, 10 * BASE_ROWS)]
        heading("Work", f"{BASE_ROWS:,} rows", f"{10 * BASE_ROWS:,} rows", "Ratio of times")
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
        whole = repeated(table, FULL_QUORA_ROWS, folder)
        cost = command("train", "text", whole, *flags, "--minutes", 4, "--valid-share", 0.002)
        took = f"{cost.seconds / 60:.1f} min, {cost.megabytes / 1000:.1f} GB"
        print(f"MiniLM on {FULL_QUORA_ROWS:,} rows: {took}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", type=Path, help="A CSV file with the columns question_text and target."
    )
    main(**vars(parser.parse_args()))
