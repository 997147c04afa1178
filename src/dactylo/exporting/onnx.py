"""Export to ONNX, with a check that the file computes what the network does."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from dactylo.errors import DactyloError, first_sentence
from dactylo.runtime import open_session

OPSET = 18
TOLERANCE = 2e-3
"""The largest difference that float32 explains."""
ROUNDING = {"fp16": 0.02, "int8": 0.2}
"""The difference that fewer bits explain, as a share of the outputs' own size."""

Inputs = Mapping[str, Tensor]


def to_onnx(
    module: nn.Module,
    example: Inputs,
    varying: Mapping[str, Mapping[int, str]],
    outputs: Sequence[str],
) -> bytes:
    """Trace a module that returns a tuple. `varying` names each input's axes of no fixed size."""
    with _quiet_exporter(), _explaining_old_torch():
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


@cache
def check_exporter() -> None:
    """Export a one-layer network, to find libraries that do not fit before a run and not after."""
    try:
        open_session(
            to_onnx(nn.Linear(2, 2), {"input": torch.ones(3, 2)}, {"input": {0: "n"}}, ["y"])
        )
    except Exception as error:  # neither the exporter nor the runtime has a narrower base
        raise DactyloError(
            f"torch {torch.__version__} cannot export to ONNX with the installed libraries "
            f"({first_sentence(error.__cause__ or error)}). "
            "Run: pip install --upgrade onnx onnx-ir onnxscript onnxruntime"
        ) from error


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


@contextmanager
def _explaining_old_torch() -> Iterator[None]:
    """The torch that a TPU needs cannot export a network that has a loop."""
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        if torch.__version__ >= "2.13":
            raise
        raise DactyloError(
            f"torch {torch.__version__} cannot export this network, and nothing is lost. Repeat "
            "the command on any machine with the 'train' extra, which brings a later torch. "
            "For a training run, copy its folder and its data there, and add --resume."
        ) from error


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns of its own internals and of packages that are not used here."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "torch.export._trace")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
