"""The only module that imports ONNX Runtime, so that its telemetry is always off."""

import os
import sys

# The official builds report usage to Microsoft. Only this switch, set before the import, stops
# all of it: disable_telemetry_events() comes too late for the first event and the device id.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from onnxruntime import InferenceSession, SessionOptions


def available_cores() -> int:
    """Return how many cores to work on. Ray and Spark give a worker's share as OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores or 1, int(share) if share.isdecimal() and int(share) else sys.maxsize)


class Session(InferenceSession):  # type: ignore[misc]
    """An ONNX graph that runs on the CPU, and can be pickled. `threads=0` uses every core."""

    def __init__(self, graph: bytes, threads: int = 0) -> None:
        options = SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        # On a CPU, this fused kernel is slower than a separate Add and LayerNorm.
        slow = ["SkipLayerNormFusion"]
        super().__init__(graph, options, ["CPUExecutionProvider"], disabled_optimizers=slow)
        self._arguments = graph, threads  # the base class keeps the graph too, so this is free

    def __reduce__(self) -> tuple[type["Session"], tuple[bytes, int]]:
        return Session, self._arguments
