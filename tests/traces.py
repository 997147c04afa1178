"""Tracing for ONNX is most of the tests' time, so models that differ only in weights share a trace.

Every export is still checked against its own model, so a trace that did not fit would fail there.
"""

import gc
import hashlib
import os
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

import onnx
import onnx_ir
import torch
from torch import nn
from torch.onnx._internal.exporter._registration import ONNXRegistry

_real_export = torch.onnx.export
_registry = cache(ONNXRegistry.from_torchlib)
"""The table of operators, which torch takes half a second to build again for each trace."""


def shared_traces(folder):
    """Return a context in which traces are kept in `folder`, where all workers find them."""
    return patch("torch.onnx.export", partial(_quickly, _export_from_trace, folder))


@contextmanager
def real_exporter():
    """Export as users do, and fail unless the block exports a model."""
    with patch("torch.onnx.export", wraps=partial(_quickly, _real_export)) as export:
        yield
    # `check_exporter` exports a bare linear layer.
    assert [call for call in export.call_args_list if not isinstance(call.args[0], nn.Linear)]


def _quickly(function, *arguments, **keywords):
    """Call a function without garbage collection, which an export's millions of objects slow."""
    gc.disable()
    try:
        return function(*arguments, **keywords)
    finally:
        gc.enable()


def _export_from_trace(folder, module, *, kwargs, **options):
    weights = dict(module.named_parameters(remove_duplicate=False))
    weights |= dict(module.named_buffers(remove_duplicate=False))
    shapes = {name: each.shape for name, each in (weights | kwargs).items()}
    settings = [
        value
        for part in module.modules()
        for name, value in vars(part).items()
        if isinstance(value, int | float | str) and not name.startswith(("_", "name_or_path"))
    ]
    path = folder / hashlib.sha256(repr((module, shapes, settings, options)).encode()).hexdigest()
    if not path.exists():
        with patch.object(ONNXRegistry, "from_torchlib", staticmethod(_registry)):
            trace = _real_export(module, kwargs=kwargs, optimize=False, **options)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(trace.model_proto.SerializeToString())
        unfinished.replace(path)
    program = torch.onnx.ONNXProgram(
        onnx_ir.from_proto(onnx.load_from_string(path.read_bytes())), None
    )
    program.apply_weights(weights)
    program.optimize()
    return program
