"""What inference runs on: ONNX Runtime, the cores and the GPU.

Only this module imports ONNX Runtime, so that its telemetry is always off.
"""

import os
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

# The official builds report usage to Microsoft. Only this switch, set before the import, stops
# all of it: disable_telemetry_events() comes too late for the first event and the device id.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnxruntime import InferenceSession, SessionOptions

from dactylo.errors import DactyloError, arg, first_sentence, logger

DEVICES = ("auto", "cpu", "cuda")
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def available_cores() -> int:
    """Return how many cores to work on. Ray and Spark give a worker's share as OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores or 1, int(share) if share.isdecimal() and int(share) else sys.maxsize)


def limit_tokenizer_threads() -> None:
    """Pass a worker's share on to the tokenizers library, whose Rayon reads it at its first use."""
    if "OMP_NUM_THREADS" in os.environ:
        os.environ.setdefault("RAYON_NUM_THREADS", str(available_cores()))


class Session(InferenceSession):  # type: ignore[misc]
    """An ONNX graph that is ready to run, and can be pickled. `threads=0` uses every core."""

    def __init__(self, graph: bytes, threads: int = 0, on_cuda: bool = False) -> None:
        options = SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        super().__init__(
            graph,
            options,
            [_CUDA, _CPU] if on_cuda else [_CPU],
            # On a CPU, this fused kernel is slower than a separate Add and LayerNorm.
            disabled_optimizers=[] if on_cuda else ["SkipLayerNormFusion"],
            enable_fallback=False,  # it prints to standard output, and then hides a failed GPU
        )
        self._arguments = graph, threads, on_cuda  # the base class keeps the graph too

    def __reduce__(self) -> tuple[type["Session"], tuple[bytes, int, bool]]:
        return Session, self._arguments


def uses_cuda(device: str) -> bool:
    """Return whether one of `DEVICES` means the GPU on this machine. Refuse a `cuda` that fails."""
    if device not in DEVICES:
        raise DactyloError(
            f"There is no {arg('device')} '{device}'. Choose from: {', '.join(DEVICES)}."
        )
    if device == "cpu" or (device == "auto" and _CUDA not in onnxruntime.get_available_providers()):
        return False
    if problem := _cuda_problem():
        if device == "cuda":
            raise DactyloError(f"{problem} Or use {arg('device', 'cpu')}.")
        logger.info(f"Running on the CPU. {problem}")
    return not problem


@cache
def _cuda_problem() -> str | None:
    """Try a graph of one node, as the provider is listed even without a GPU or its libraries."""
    if _CUDA not in onnxruntime.get_available_providers() or not find_spec("onnx"):
        return (
            "A GPU needs ONNX Runtime's CUDA build, and onnx. Run: pip uninstall onnxruntime "
            'onnxruntime-gpu, and then: pip install "onnxruntime-gpu[cuda,cudnn]" onnx.'
        )
    from onnxruntime.datasets import get_example

    onnxruntime.set_default_logger_severity(4)
    with redirect_stdout(StringIO()):  # where the results go
        onnxruntime.preload_dlls()
    try:
        session = Session(Path(get_example("sigmoid.onnx")).read_bytes(), on_cuda=True)
        cause = None if _CUDA in session.get_providers() else "CUDA's libraries did not load"
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = first_sentence(error)
    return cause and (
        f"ONNX Runtime cannot use a GPU ({cause}). Check that nvidia-smi lists one, and run: "
        'pip install "onnxruntime-gpu[cuda,cudnn]".'
    )
