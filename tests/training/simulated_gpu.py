"""A device that computes on the CPU, but keeps its tensors apart as a GPU does.

It poses as torch's `meta` device, the only other one whose backward pass every build can run.
"""

import warnings
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten
_TAKE_CPU_TENSORS = {aten.copy_, aten.index, aten.index_put, aten.index_put_}
_READ_VALUES = {
    aten._local_scalar_dense,
    aten.equal,
    aten.nonzero,
    aten.masked_select,
    aten._unique2,
}
"""These must know values on the CPU, to return them or to shape their result."""


class Record:
    """What was run on the device."""

    def __init__(self):
        self.types = defaultdict(set)
        """The types that each operator was used with."""
        self.operators = Counter()
        """Without the views, which launch nothing."""
        self.waits = Counter()
        """The operators that make the CPU wait for a real GPU."""


def _waits(operator, tensors, kwargs):
    """Tell whether CUDA would synchronize, as it does in every blocking copy to or from it."""
    packet = operator.overloadpacket
    if packet in {aten._to_copy, aten.copy_}:
        source = tensors[-1]
        target = tensors[0].device if packet is aten.copy_ else kwargs.get("device", source.device)
        is_queued = kwargs.get("non_blocking") and getattr(source, "was_pinned", False)
        return target != source.device and not is_queued
    if packet in _TAKE_CPU_TENSORS:  # a list of indices is copied, and a mask is counted
        return any(each.is_cpu or each.dtype == torch.bool for each in tensors[1:])
    return packet in _READ_VALUES


def _pinned(tensor):
    copy = tensor.clone()
    copy.was_pinned = True
    return copy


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
    def __init__(self, record, fails):
        super().__init__()
        self.record, self.fails = record, fails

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
        self.record.operators[operator] += not operator.is_view
        if _waits(operator, tensors, kwargs):
            self.record.waits[operator] += 1

        options = {name: _on_cpu(value) for name, value in kwargs.items()}
        result = operator(*_on_cpu(args), **options | ({"device": CPU} if target else {}))
        if target == CPU or (operator is aten.copy_.default and args[0].is_cpu):
            return result
        result = _converted(result, torch.Tensor, OnDevice)
        every = _tensors_in([tensors, result])
        self.record.types[operator] |= {each.dtype for each in every if isinstance(each, OnDevice)}
        if operator.name().startswith(("aten::_foreach", "aten::_fused", "aten::_amp_foreach")):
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
def simulated_gpu(fails=lambda operator: None, cuda=None):
    """Make `--device auto` find the device. Gives a `Record`.

    `fails` may give a reason for an operator to raise. With `cuda`, a compute capability, the
    device takes CUDA's paths. It scales the loss, but autocast never changes its types.
    """
    record, autocast = Record(), torch.autocast
    stand_ins = {
        "torch.accelerator.current_accelerator": lambda check_available=False: (
            DEVICE if check_available else None
        ),
        "torch.autocast": lambda _kind, *more, **options: autocast("cpu", *more, **options),
        "torch.optim.adam._device_dtype_check_for_fused": lambda *_: None,
        # From torch 2.16, a CUDA build asks the real accelerator for its stream in this check.
        "torch.optim.Optimizer._accelerator_graph_capture_health_check": lambda _: None,
    }
    if cuda:
        stand_ins |= {
            "dactylo.training.devices.is_cuda": lambda device: device == DEVICE,
            "dactylo.text.train.features.is_cuda": lambda device: device == DEVICE,
            "torch.cuda.get_device_capability": lambda _: cuda,
            "torch.cuda.get_device_name": lambda _: "simulated",
            "torch.Tensor.pin_memory": _pinned,
            # torch takes whole lists of tensors at once only on the devices that it knows.
            "torch.nn.utils.clip_grad._has_foreach_support": lambda *_: True,
            "torch.optim.radam._default_to_fused_or_foreach": lambda *_, **__: (False, True),
            f"{__name__}.OnDevice.is_cuda": True,
        }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in, create=True))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
        stack.enter_context(_Constructors())
        stack.enter_context(_Kernels(record, fails))
        yield record
