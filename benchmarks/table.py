"""Races dactylo against its peers, and writes the table in docs/speed.md.

python benchmarks/table.py DATA_FOLDER QUORA_MODEL [RACE ...]

QUORA_MODEL is MiniLM trained on the Quora sample, as `text_scores.py` leaves it. Races that are not
named keep their rows.
"""

import os
import re
import sys
from pathlib import Path

import classifying
import fine_tuning
import tflite_speed
import tracking
from measure import Race, spread

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)[1]
    vectors = "AVX-512" if "avx512f" in info else "AVX2" if "avx2" in info else "no AVX2"
    return f"{len(os.sched_getaffinity(0))} cores, {name}, {vectors}"


def write(work: str, result: Race) -> None:
    line = f"| {work} | {spread(result.ratios, 1)} | {result.detail} | {hardware()} |"
    print(line, flush=True)
    page, found = re.subn(rf"(?m)^\| {re.escape(work)} \|.*$", lambda _: line, PAGE.read_text())
    if found != 1:
        raise RuntimeError(f"{PAGE} must have one row that starts with {work!r}.")
    PAGE.write_text(page)


def main(data: Path, model: Path, chosen: list[str]) -> None:
    train, test = (data / "text" / "quora" / f"{part}.csv" for part in ("train", "test"))
    races = {
        "rows": ("Fine-tuning, rows a second", lambda: fine_tuning.rows_a_second(train)),
        "f1": ("Time to the same F1", lambda: fine_tuning.time_to_f1(train)),
        "file": ("Classifying a file", lambda: classifying.a_file(model, test)),
        "text": ("Classifying one text", lambda: classifying.one_text(model)),
        "video": ("Video to text", lambda: tracking.race(data / "spelling" / "videos")),
        "tflite": ("Landmarks to text in TFLite", tflite_speed.race),
    }
    for work, run in map(races.__getitem__, chosen or races):
        write(work, run())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
