"""The only module that imports ONNX Runtime, so that its telemetry is always off."""

import os

# The official builds report usage to Microsoft. Only this switch, set before the import, stops
# all of it: disable_telemetry_events() comes too late for the first event and the device id.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from onnxruntime import InferenceSession, SessionOptions


def open_session(graph: bytes, threads: int = 0) -> InferenceSession:
    """Load an ONNX graph to run on the CPU. With `threads` at 0, it uses every core."""
    options = SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    # On a CPU, this fused kernel is slower than a separate Add and LayerNorm.
    slow = ["SkipLayerNormFusion"]
    return InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=slow)
