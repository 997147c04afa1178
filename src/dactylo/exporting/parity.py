"""The parity check: an ONNX graph must compute what its torch module does."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import nn

from dactylo.errors import DactyloError
from dactylo.exporting.onnx import Inputs
from dactylo.runtime import Session

ABSOLUTE_TOLERANCE = 2e-3
"""The largest absolute difference that float32 rounding explains."""
RELATIVE_TOLERANCES = {"fp16": 0.02, "int8": 0.2}
"""The largest relative RMS error that quantization explains."""


def check_parity(
    module: nn.Module, graph: bytes, inputs: Iterable[Inputs], precision: str = "fp32"
) -> float:
    """Run both on each input, and return the largest difference. Too large a one is an error."""
    session = Session(graph)
    largest = 0.0
    for feed in inputs:
        with torch.no_grad():
            expected = [output.numpy() for output in module(**feed)]
        actual = session.run(None, {name: value.numpy() for name, value in feed.items()})
        difference = _difference(actual, expected, relative=precision in RELATIVE_TOLERANCES)
        if not difference <= RELATIVE_TOLERANCES.get(
            precision, ABSOLUTE_TOLERANCE
        ):  # NaN fails too
            shapes = ", ".join(str(list(value.shape)) for value in feed.values())
            raise DactyloError(
                f"The {precision} ONNX graph differs from the trained model by {difference:.2g} "
                f"on an input of {shapes}, so it was not written. The weights are kept."
            )
        largest = max(largest, difference)
    return largest


def _difference(
    actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], relative: bool
) -> float:
    if [each.shape for each in actual] != [each.shape for each in expected]:
        return np.inf
    got, want = (np.concatenate(outputs, axis=None) for outputs in (actual, expected))
    if relative:  # the scale is at least 1, or outputs near zero would inflate the error
        return float(np.sqrt(np.square(got - want).mean() / max(np.square(want).mean(), 1)))
    return float(np.abs(got - want).max())
