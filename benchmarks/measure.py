"""What the benchmarks share: clocks, peak memory and tables. Linux only."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dactylo.text.columns import Columns, TableOptions, open_texts

# The child reports its own peak: the one that wait4 gives starts from its parent's size.
_MEASURED = """
import atexit, re, runpy
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
runpy.run_module("dactylo", run_name="__main__")
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def command(*arguments: object) -> Cost:
    """Run `dactylo` with these arguments, in a new process."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", _MEASURED, *map(str, arguments)])
    return Cost(time.perf_counter() - start, int(printed.split()[-1]) * 1024 / 1e6)


def megabytes_now() -> float:
    """This process's resident memory."""
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def texts_in(table: Path) -> list[str]:
    source = open_texts(table, TableOptions(), Columns(), labelled=False)
    return [row[source.text] for row in source.table.rows()]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def spread(values: list[float], digits: int = 2) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def heading(*names: str) -> None:
    """Start a Markdown table."""
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
