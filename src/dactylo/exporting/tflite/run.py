"""Running a TFLite file in LiteRT's interpreter."""

from collections.abc import Callable
from typing import Any

from ai_edge_litert.interpreter import Interpreter

from dactylo.native_logs import without_startup_logs

SIGNATURE = "serving_default"


def open_tflite(content: bytes) -> Callable[..., dict[str, Any]]:
    """Load a file as a function from named inputs to named outputs, which runs on one thread."""
    with without_startup_logs():
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.allocate_tensors()
    run: Callable[..., dict[str, Any]] = interpreter.get_signature_runner(SIGNATURE)
    return run
