"""A TFLite file in the real interpreter."""

from collections.abc import Callable
from typing import Any

from ai_edge_litert.interpreter import Interpreter

SIGNATURE = "serving_default"


def open_tflite(content: bytes) -> Callable[..., dict[str, Any]]:
    """A function from named inputs to named outputs, which runs on one thread."""
    interpreter = Interpreter(model_content=content, num_threads=1)
    run: Callable[..., dict[str, Any]] = interpreter.get_signature_runner(SIGNATURE)
    return run
