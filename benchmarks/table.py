"""Times dactylo against other tools, and rewrites that table's rows in docs/benchmarks.md."""

import argparse
import os
import re
from pathlib import Path

import classifying
import fine_tuning
import tflite_speed
import tracking
from measure import Race, spread

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
RACES = {
    "rows": ["quora"],
    "f1": ["quora"],
    "file": ["quora", "model"],
    "text": ["model"],
    "video": ["videos"],
    "tflite": [],
}
"""Each race, and the options that it needs."""


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)[1]
    vectors = "AVX-512" if "avx512f" in info else "AVX2" if "avx2" in info else "no AVX2"
    return f"{len(os.sched_getaffinity(0))} cores, {name}, {vectors}"


def write(work: str, result: Race) -> None:
    """Replace the page's row for `work` with this result."""
    line = f"| {work} | {spread(result.ratios, 1)} | {result.detail} | {hardware()} |"
    print(line, flush=True)
    page, found = re.subn(
        rf"(?m)^\| {re.escape(work)} \|.*$", lambda _: line, PAGE.read_text("utf-8")
    )
    if found != 1:
        raise RuntimeError(f"{PAGE} must have one row that starts with {work!r}.")
    PAGE.write_text(page, "utf-8")


def main(quora: Path, model: Path, videos: Path, chosen: list[str]) -> None:
    races = {
        "rows": (
            "Fine-tuning, rows a second",
            lambda: fine_tuning.rows_a_second(quora / "train.csv"),
        ),
        "f1": ("Time to the same F1", lambda: fine_tuning.time_to_f1(quora / "train.csv")),
        "file": ("Classifying a file", lambda: classifying.race_on_file(model, quora / "test.csv")),
        "text": ("Classifying one text", lambda: classifying.race_on_one_text(model)),
        "video": ("Video to text", lambda: tracking.race(videos)),
        "tflite": ("Landmarks to text in TFLite", tflite_speed.race),
    }
    for work, run in map(races.__getitem__, chosen or RACES):
        write(work, run())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quora", type=Path, help="A folder with Quora's train.csv and test.csv.")
    parser.add_argument("--model", type=Path, help="MiniLM, as text_scores.py trains it on Quora.")
    parser.add_argument("--videos", type=Path, help="A data set folder of videos.")
    parser.add_argument(
        "chosen",
        nargs="*",
        metavar="race",
        help=f"Default: {' '.join(RACES)}. Other rows are kept.",
    )
    arguments = vars(parser.parse_args())
    for race in arguments["chosen"] or RACES:
        if race not in RACES:
            parser.error(f"There is no race '{race}'. Choose from: {', '.join(RACES)}.")
        if missing := [f"--{name}" for name in RACES[race] if arguments[name] is None]:
            parser.error(f"The race '{race}' needs {' and '.join(missing)}.")
    main(**arguments)
