"""Checks that an ONNX graph computes what its torch module does."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import nn

from dactylo.errors import DactyloError
from dactylo.exporting.onnx import Inputs
from dactylo.runtime import open_session

TOLERANCE = 2e-3
"""The largest difference that float32 explains."""


ROUNDING = {"fp16": 0.02, "int8": 0.2}
"""The difference that fewer bits explain, as a share of the outputs' own size."""


def check_parity(
    module: nn.Module, graph: bytes, inputs: Iterable[Inputs], precision: str = "fp32"
) -> float:
    """Run both on each input, and give the largest difference. Too large a one is an error."""
    session = open_session(graph)
    largest = 0.0
    for named in inputs:
        with torch.no_grad():
            expected = [output.numpy() for output in module(**named)]
        actual = session.run(None, {name: value.numpy() for name, value in named.items()})
        gap = _gap(actual, expected, relative=precision in ROUNDING)
        if not gap <= ROUNDING.get(precision, TOLERANCE):  # NaN fails too
            shapes = ", ".join(str(list(value.shape)) for value in named.values())
            raise DactyloError(
                f"The {precision} ONNX graph differs from the trained model by {gap:.2g} on an "
                f"input of {shapes}, so it was not written. The weights are kept."
            )
        largest = max(largest, gap)
    return largest


def _gap(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], relative: bool) -> float:
    if [each.shape for each in actual] != [each.shape for each in expected]:
        return np.inf
    ours, theirs = (np.concatenate(outputs, axis=None) for outputs in (actual, expected))
    if relative:  # against at least 1, as outputs near zero have no digits to keep
        return float(np.sqrt(np.square(ours - theirs).mean() / max(np.square(theirs).mean(), 1)))
    return float(np.abs(ours - theirs).max())
