"""A device that computes on the CPU, but keeps its tensors apart as a GPU does.

It poses as torch's `meta` device, the only other one whose backward pass every build can run.
"""

from collections import defaultdict
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten
_TAKE_CPU_TENSORS = {aten.copy_, aten.index, aten.index_put, aten.index_put_}


class OnDevice(torch.Tensor):
    """A tensor that claims the device, and keeps its values in `on_cpu`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_cpu):
        layout = on_cpu.shape, on_cpu.stride(), on_cpu.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=on_cpu.dtype, device=DEVICE)
        tensor.on_cpu = on_cpu
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise AssertionError(f"{operator} got a tensor that was left on the device")

    def tolist(self):
        return self.cpu().tolist()


def _tensors_in(values):
    """An operator's values nest only in lists, for which this is far quicker than a pytree."""
    for each in values:
        if isinstance(each, torch.Tensor):
            yield each
        elif isinstance(each, list | tuple):
            yield from _tensors_in(each)


def _converted(value, kind, convert):
    if isinstance(value, list | tuple):
        return type(value)([_converted(each, kind, convert) for each in value])
    return convert(value) if isinstance(value, kind) else value


def _on_cpu(value):
    return _converted(value, OnDevice, lambda each: each.on_cpu)


class _Kernels(TorchDispatchMode):
    def __init__(self, used, fails):
        super().__init__()
        self.used, self.fails = used, fails

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = list(_tensors_in([*args, *kwargs.values()]))
        from_device, target = any(isinstance(t, OnDevice) for t in tensors), kwargs.get("device")
        if not from_device and target != DEVICE:
            return operator(*args, **kwargs)
        on_cpu = [each for each in tensors if each.is_cpu and each.ndim]
        if from_device and on_cpu and operator.overloadpacket not in _TAKE_CPU_TENSORS:
            raise RuntimeError(f"{operator} expected all tensors to be on the same device")
        if cause := self.fails(operator):
            raise RuntimeError(cause)

        options = {name: _on_cpu(value) for name, value in kwargs.items()}
        result = operator(*_on_cpu(args), **options | ({"device": CPU} if target else {}))
        if target == CPU or (operator is aten.copy_.default and args[0].is_cpu):
            return result
        result = _converted(result, torch.Tensor, OnDevice)
        every = _tensors_in([tensors, result])
        self.used[operator] |= {each.dtype for each in every if isinstance(each, OnDevice)}
        if operator.name().startswith(("aten::_foreach", "aten::_fused")):
            return result
        return return_and_correct_aliasing(operator, args, kwargs, result)


class _Constructors(TorchFunctionMode):
    """These fill a new tensor without going through an operator."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in {torch.tensor, torch.as_tensor} and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function is torch.Tensor.__getitem__ and isinstance(args[0], OnDevice):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            return args[0][tuple(torch.tensor(x) if isinstance(x, list) else x for x in index)]
        return function(*args, **kwargs)


@contextmanager
def simulated_gpu(fails=lambda operator: None):
    """Make `--device auto` find the device. Gives the types that each operator is used with.

    `fails` may give a reason for an operator to raise.
    """
    used, autocast = defaultdict(set), torch.autocast
    stand_ins = {
        "torch.accelerator.current_accelerator": lambda check_available=False: (
            DEVICE if check_available else None
        ),
        "torch.autocast": lambda _kind, *more, **options: autocast("cpu", *more, **options),
        "torch.optim.adam._device_dtype_check_for_fused": lambda *_: None,
        # From torch 2.16, a CUDA build asks the real accelerator for its stream in this check.
        "torch.optim.Optimizer._accelerator_graph_capture_health_check": lambda _: None,
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in, create=True))
        stack.enter_context(_Constructors())
        stack.enter_context(_Kernels(used, fails))
        yield used
