"""Helpers that the benchmarks share: timing, peak memory and Markdown tables. Linux only."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dactylo.tables.options import TableOptions
from dactylo.text.data.columns import Columns, open_texts
from dactylo.training.config import TrainingOptions

ROUNDS = 3

# The child prints its own peak memory, because the peak from wait4 starts at the parent's size.
_MEASURED = """
import atexit, re, runpy
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
runpy.run_module("dactylo", run_name="__main__")
"""


@dataclass(frozen=True)
class Race:
    """The result of timing dactylo against another tool."""

    ratios: list[float]
    """For each round, how many times as fast dactylo was as the other tool."""
    detail: str


@dataclass(frozen=True)
class Cost:
    """The wall time and peak memory of one piece of work."""

    seconds: float
    megabytes: float


def command(*arguments: object) -> Cost:
    """Run `dactylo` with these arguments in a new process, and return what it cost."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", _MEASURED, *map(str, arguments)])
    return Cost(time.perf_counter() - start, int(printed.split()[-1]) * 1024 / 1e6)


def megabytes_now() -> float:
    """Return this process's resident memory."""
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def texts_in(table: Path) -> list[str]:
    source = open_texts(table, TableOptions(), Columns(), labelled=False)
    return [source.text_of(row) for row in source.table.rows()]


def training_options(**changes: object) -> TrainingOptions:
    """Return the default options of `train text`, with `changes` applied."""
    unset = dict.fromkeys(["epochs", "minutes", "lr", "limit"])
    return TrainingOptions(**unset | {"batch_size": 32, "valid_share": 0.1, "seed": 0} | changes)


def peak_flops() -> float:
    """Measure the best FLOPS of a large float32 matrix product on all cores."""
    import torch

    matrix = torch.randn(2048, 2048)
    # Take the best of many tries. Too low a peak would flatter every figure compared with it.
    rate = 2 * len(matrix) ** 3 / min(seconds(lambda: matrix @ matrix) for _ in range(200))
    print(f"The peak is {rate / 1e9:.0f} GFLOPS.")
    return rate


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def spread(values: list[float], digits: int = 2) -> str:
    """Format the median, followed by the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def heading(*names: str) -> None:
    """Start a Markdown table."""
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
