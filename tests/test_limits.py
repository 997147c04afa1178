"""Each stated limit is passed, in a process that has little memory and time.

The server's are in `server/`, whose server has the same cap on memory.
"""

import subprocess
import sys

import pytest

from tests.helpers import grey, spelled, write_dataset, write_video
from tests.text.helpers import write_csv

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
import dactylo.__main__
"""


def sparse(path):
    """Four gigabytes with no line end, that take no room on the disk."""
    with path.open("wb") as file:
        file.write(b"text")
        file.truncate(4 * 10**9)


def write(path):
    match path.name:
        case "cell.csv":
            write_csv(path, [("a", "x"), ("b" * 1_000_001, "y")])
        case "endless.csv" | "endless.txt" | "endless.jsonl" | "endless.json":
            sparse(path)
        case "labels.csv":
            write_csv(path, [("some text", n) for n in range(10_001)])
        case "wide.csv":
            write_csv(path, [("a " * 20_000, "x")])
        case "long.mp4":
            write_video(path, grey(3), times=[0, 7300, 14_500])
        case "clip":
            write_dataset(path, [("a", 1, spelled("a").repeat(600, axis=0))])
        case "phrase.txt":
            path.write_text("a" * 1001)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("classify MODEL cell.csv", "1,000,000"),
        ("classify MODEL endless.csv", "1,000,000"),
        ("classify MODEL endless.txt", "1,000,000"),
        ("evaluate MODEL endless.jsonl", "1,000,000"),
        ("evaluate MODEL endless.json", "JSON Lines"),
        ("transcribe clip --words endless.txt", "1,000,000"),
        ("train text labels.csv --out m", "10,000"),
        ("classify MODEL wide.csv --output o.xlsx", "32,767"),
        ("transcribe long.mp4", "4 hours"),
        ("transcribe clip --fps 1", "4 hours"),
        ("transcribe clip --fps 1001", "1,000"),
        ("compose --phrases phrase.txt --out m", "1,000"),
        ("train spelling clip --out m --width 80000", "1,536"),
    ],
)
def test_input_past_a_limit_is_refused_quickly(topics, tmp_path, command, cause):
    for word in command.split():
        write(tmp_path / word)
    arguments = [topics if word == "MODEL" else word for word in command.split()]
    program = [sys.executable, "-c", CAPPED, *arguments]
    result = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert cause in result.stderr.splitlines()[-1]
