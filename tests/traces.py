"""Tracing for ONNX is most of the tests' time, so models that differ only in weights share a trace.

Every export is still checked against its own model, so a trace that did not fit would fail there.
"""

import onnx_ir
import torch

_export, _traces = torch.onnx.export, {}


def export(module, *, kwargs, **options):
    """Stands in for `torch.onnx.export`."""
    weights = dict(module.named_parameters(remove_duplicate=False))
    weights |= dict(module.named_buffers(remove_duplicate=False))
    shapes = {name: each.shape for name, each in (weights | kwargs).items()}
    settings = [
        value
        for part in module.modules()
        for name, value in vars(part).items()
        if isinstance(value, int | float | str) and not name.startswith(("_", "name_or_path"))
    ]
    key = repr((module, shapes, settings, options))
    if key not in _traces:
        _traces[key] = _export(module, kwargs=kwargs, optimize=False, **options).model_proto
    program = torch.onnx.ONNXProgram(onnx_ir.from_proto(_traces[key]), None)
    program.apply_weights(weights)
    program.optimize()
    return program
