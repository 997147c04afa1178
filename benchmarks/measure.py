"""What the benchmarks share: clocks, peak memory and tables. Linux only."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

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
