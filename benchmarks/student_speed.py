"""Times `classify --output` with a student, beside its teacher and transformers' pipeline."""

import argparse
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import pipeline
from classifying import save_for_peer, timed
from measure import ROUNDS, command, heading, row
from scale import repeated

ROWS = 200_000
SLOW_ROWS = (200, 6200)
"""The slow models' time for `ROWS` is extrapolated from these two sizes."""
PIPELINE_BATCH_SIZE = 16


def extrapolated(few: float, more: float) -> float:
    return few + (more - few) * (ROWS - SLOW_ROWS[0]) / (SLOW_ROWS[1] - SLOW_ROWS[0])


def main(teacher: Path, student: Path, table: Path) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        output = ["--output", folder / "labelled.csv"]
        small, whole = (
            [repeated(table, n, folder) for n in SLOW_ROWS],
            repeated(table, ROWS, folder),
        )
        costs = [command("classify", student, whole, *output) for _ in range(ROUNDS)]
        save_for_peer(teacher, peer := str(folder / "peer"))
        times = {
            "The student": statistics.median(each.seconds for each in costs),
            "Its teacher": extrapolated(
                *(command("classify", teacher, t, *output).seconds for t in small)
            ),
            "The pipeline": extrapolated(
                *(timed(pipeline.__file__, peer, PIPELINE_BATCH_SIZE, t)[0] for t in small)
            ),
        }
        heading("Model", "Rows a second", "The student's ratio")
        for model, taken in times.items():
            row(model, f"{ROWS / taken:,.0f}", f"{taken / times['The student']:.0f}")
        larger = command("classify", student, repeated(table, 5 * ROWS, folder), *output)
        print(
            f"The student peaks at {costs[0].megabytes:.0f} MB. On {5 * ROWS:,} rows it peaks at "
            f"{larger.megabytes:.0f} MB, and labels {5 * ROWS / larger.seconds:,.0f} a second."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", type=Path, help="The quora model that text_scores.py trains.")
    parser.add_argument("student", type=Path, help="Its student.")
    parser.add_argument("table", type=Path, help="A CSV file with question_text and target.")
    main(**vars(parser.parse_args()))
