"""Export of a torch module to ONNX, and the parity check: the graph must compute the same."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn
from torch.fx import config as fx_config

from dactylo.errors import DactyloError, arg, first_sentence
from dactylo.runtime import Session

OPSET = 18

Inputs = Mapping[str, Tensor]


def to_onnx(
    module: nn.Module,
    example: Inputs,
    dynamic_axes: Mapping[str, Mapping[int, str]],
    outputs: Sequence[str],
) -> bytes:
    """Trace a module that returns a tuple. `dynamic_axes` names each input's variable axes."""
    with _quiet_exporter(), _without_stack_traces(), _explaining_old_torch():
        program = torch.onnx.export(
            module.eval(),
            kwargs=dict(example),
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes={name: dict(axes) for name, axes in dynamic_axes.items()},
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    # Stack traces would fill a third of the file, and give away the exporting machine's paths.
    ClearMetadataAndDocStringPass()(program.model)
    return bytes(program.model_proto.SerializeToString())


@cache
def check_exporter() -> None:
    """Export a one-layer network, so that incompatible libraries fail before a run, not after."""
    try:
        Session(to_onnx(nn.Linear(2, 2), {"input": torch.ones(3, 2)}, {"input": {0: "n"}}, ["y"]))
    except Exception as error:  # neither the exporter nor the runtime has a narrower base
        raise DactyloError(
            f"torch {torch.__version__} cannot export to ONNX with the installed libraries "
            f"({first_sentence(error.__cause__ or error)}). "
            "Run: pip install --upgrade onnx onnx-ir onnxscript onnxruntime"
        ) from error


@contextmanager
def _explaining_old_torch() -> Iterator[None]:
    """Explain a failure of the older torch that a TPU needs, which cannot export a loop."""
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        if torch.__version__ >= "2.13":
            raise
        raise DactyloError(
            f"torch {torch.__version__} cannot export this network, and nothing is lost. Repeat "
            "the command on any machine with the 'train' extra, which brings a later torch. "
            "For a training run, copy its folder and its data there, and add "
            f"{arg('resume', True)}."
        ) from error


@contextmanager
def _without_stack_traces() -> Iterator[None]:
    """Do not record where each node comes from, which takes a tenth of the time and is dropped."""
    before = getattr(fx_config, "do_not_emit_stack_traces", False)  # older torch always records
    fx_config.do_not_emit_stack_traces = True
    try:
        yield
    finally:
        fx_config.do_not_emit_stack_traces = before


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Silence the exporter, which warns of its own internals and of packages not used here."""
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
