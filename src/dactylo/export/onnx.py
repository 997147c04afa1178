"""Export to ONNX, with a check that the file computes what the network does."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from dactylo.errors import DactyloError
from dactylo.runtime import open_session

OPSET = 18
TOLERANCE = 2e-3


def to_onnx(
    module: nn.Module,
    example: Mapping[str, Tensor],
    varying: Mapping[str, Mapping[int, str]],
    outputs: Sequence[str],
) -> bytes:
    """Trace a module that returns a tuple. `varying` names each input's axes of no fixed size."""
    with _quiet_exporter():
        program = torch.onnx.export(
            module.eval(),
            kwargs=dict(example),
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes={name: dict(axes) for name, axes in varying.items()},
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    # Stack traces would fill a third of the file, and give away the exporting machine's paths.
    ClearMetadataAndDocStringPass()(program.model)
    return bytes(program.model_proto.SerializeToString())


def check_parity(module: nn.Module, graph: bytes, inputs: Iterable[Mapping[str, Tensor]]) -> float:
    """Run both on each input, and give the largest difference. Too large a one is an error."""
    session = open_session(graph)
    largest = 0.0
    for named in inputs:
        with torch.no_grad():
            expected = module(**named)
        actual = session.run(None, {name: value.numpy() for name, value in named.items()})
        gap = float(np.max([_gap(*pair) for pair in zip(actual, expected, strict=True)]))
        if not gap <= TOLERANCE:  # NaN fails too
            shapes = ", ".join(str(list(value.shape)) for value in named.values())
            raise DactyloError(
                f"The ONNX graph differs from the trained model by {gap:.2g} on an input of "
                f"{shapes}, so it was not written. The run's checkpoint is kept."
            )
        largest = max(largest, gap)
    return largest


def _gap(actual: np.ndarray, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return np.inf
    return float(np.abs(actual - expected.numpy()).max())


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns of its own internals and of packages that are not used here."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
