"""Choosing the device to train on, and running a model there in mixed precision.

On a TPU, only the network runs on the chip, on sizes that are padded to powers of two. Batches and
losses, whose shapes vary freely, stay on the CPU.
"""

import ctypes
import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module, util
from typing import Any, TypeVar

import torch
from accelerate.utils import parse_flag_from_env, recursively_apply, send_to_device
from torch import Tensor, nn

from dactylo.errors import DactyloError, arg, first_sentence, logger
from dactylo.progress import is_launched

CPU = torch.device("cpu")

T = TypeVar("T")


@dataclass(frozen=True)
class DeviceChoice:
    """A device, and whether training may fall back to the CPU if it fails."""

    device: torch.device = CPU
    may_fall_back: bool = False

    def verified(self, step: Callable[[torch.device], object]) -> "DeviceChoice":
        """Try `step` on the device. Return this choice if it works, or the CPU as a fallback."""
        if self.device == CPU:
            step(CPU)
            return self
        try:
            step(self.device)
        except (DactyloError, OSError):
            raise
        except Exception as error:  # a missing kernel, dtype or driver has no specific error
            cause = f"Cannot train on {self.device} ({first_sentence(error)}). {_remedy(error)}"
            if not self.may_fall_back:
                raise DactyloError(f"{cause} Or use {arg('device', 'cpu')}.") from error
            logger.warning(f"{cause} Using the CPU, which is slower.")
            return DeviceChoice().verified(step)
        return self


def choose_device(name: str) -> DeviceChoice:
    """Resolve a device's name, and check that a one-layer network can take a step on it."""
    device = _best_device() if name == "auto" else _named_device(name)
    if is_launched() and device.type == "xla":
        raise DactyloError(ONE_CHIP_MESSAGE)
    if is_launched() and device != CPU:
        count = torch.get_device_module(device).device_count()
        device = torch.device(device.type, int(os.environ.get("LOCAL_RANK", 0)) % count)
    # Distributed processes must all use the same kind of device, so none may fall back.
    may_fall_back = name == "auto" and not is_launched()
    return DeviceChoice(device, may_fall_back).verified(_one_layer_step)


def _best_device() -> torch.device:
    if parse_flag_from_env("ACCELERATE_USE_CPU"):  # set by `accelerate launch --cpu`
        return CPU
    if _has_tpu():
        return xla_device()
    return torch.accelerator.current_accelerator(check_available=True) or CPU


def _named_device(name: str) -> torch.device:
    if name == "xla":
        return xla_device()
    device = torch.device(name)
    if not torch.get_device_module(device).is_available():
        raise DactyloError(
            f"{arg('device')} is {name}, and torch {torch.__version__} finds no such device. "
            f"Use {arg('device', 'cpu')}, or install a build of torch for your GPU."
        )
    return device


def describe_device(device: torch.device) -> str:
    """Describe a device for the log, such as 'cuda (NVIDIA A100) in bfloat16'."""
    name = "the CPU" if device == CPU else device.type
    if is_cuda(device):
        name += f" ({torch.cuda.get_device_name(device)})"
    elif device.type == "xla":
        name += f" ({os.environ.get('PJRT_DEVICE')})"
    return f"{name} in {str(training_dtype(device)).removeprefix('torch.')}"


def is_cuda(device: torch.device) -> bool:
    return device.type == "cuda"


def training_dtype(device: torch.device) -> torch.dtype:
    """Return the fastest type that the device has. Emulating bfloat16 is slower than float32."""
    if is_cuda(device):  # torch's own check looks at the current GPU, whichever is asked for
        has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    # Older releases of torch cannot tell, and so train in float32.
    features: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    has_bfloat16 = device == CPU and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if has_bfloat16 else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Return a mixed-precision context for `dtype`.

    float16 is used only with gradients. A step that overflows can be skipped, and a score cannot.
    """
    is_mixed = dtype == torch.bfloat16 or (dtype == torch.float16 and torch.is_grad_enabled())
    return torch.autocast(device.type, dtype if is_mixed else None, enabled=is_mixed)


def to_device(batch: T, device: torch.device) -> T:
    """Move the tensors in any container. From pinned memory, a copy to CUDA need not be awaited."""
    if is_cuda(device):
        batch = recursively_apply(lambda each: each.pin_memory() if each.is_cpu else each, batch)
    moved: T = send_to_device(batch, device, non_blocking=is_cuda(device))
    return moved


def scoring_batch_size(size: int, device: torch.device) -> int:
    """Enlarge a batch for a GPU. Without gradients, that takes less memory than training does."""
    return 4 * size if is_cuda(device) else size


def batch_device(device: torch.device) -> torch.device:
    """Return the device for the batches and losses of a model on `device`: for a TPU, the CPU."""
    return CPU if device.type == "xla" else device


def call_on(device: torch.device, function: Callable[..., Any], *inputs: Tensor | None) -> Any:
    """Run a network that is on `device`, and return its outputs on `batch_device(device)`."""
    if device.type == "xla":
        return _call_padded(function, device, *inputs)
    return function(*to_device(inputs, device))


class OnDevice(nn.Module):
    """Runs a model through `call_on`, under `autocast`. The loss is outside it, in float32."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.model, self._device, self.dtype = model, device, training_dtype(device)

    def forward(self, *inputs: Tensor | None) -> Any:
        with autocast(self._device, self.dtype):
            return call_on(self._device, self.model, *inputs)


def trim_heap() -> None:
    """Return free memory to the system.

    Batches of many shapes fragment glibc's heap, until half of it is unused.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _one_layer_step(device: torch.device) -> None:
    """Run a tiny backward pass, to find an unusable GPU before any data is prepared."""
    weight = torch.ones(8, 8, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad((weight @ weight).relu().sum(), weight)
    gradient.cpu()  # a GPU reports its errors only when a result is fetched


@contextmanager
def explaining_out_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
        raise DactyloError(f"The device ran out of memory. {remedy}") from error


def _is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's allocator has an error of its own. The other devices and libraries have words."""
    words = "out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|RESOURCE_EXHAUSTED"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error)))


def _remedy(error: Exception) -> str:
    if _is_out_of_memory(error):
        return f"A lower {arg('batch_size')} needs less memory."
    return "Another build of torch may support it: see https://pytorch.org/get-started/locally."


ONE_CHIP_MESSAGE = "On a TPU, dactylo trains on one chip. Run it without a launcher."
_INSTALL_HINT = (
    "In a clone of dactylo, on Linux with Python 3.11 to 3.13, run: "
    'pip install ".[train-base]" "torch==2.9.*" "torch_xla[tpu]==2.9.*"'
)


def _has_tpu() -> bool:
    """Return whether torch_xla is installed and finds a TPU. Importing it sets `PJRT_DEVICE`."""
    try:
        return bool(_torch_xla()) and os.environ.get("PJRT_DEVICE") == "TPU"
    except DactyloError:
        return False


def xla_device() -> torch.device:
    torch_xla = _torch_xla()
    if torch_xla.runtime.process_count() > 1:
        raise DactyloError(ONE_CHIP_MESSAGE)
    device: torch.device = torch_xla.device()
    return device


def padded_size(size: int, device: torch.device) -> int:
    """Round `size` up to a power of two on a TPU, and leave it unchanged elsewhere."""
    return 1 << (size - 1).bit_length() if device.type == "xla" else size


def mark_step(device: torch.device) -> None:
    """On a TPU, compile and run the operations that have been queued."""
    if device.type == "xla":
        _torch_xla().sync()


def _call_padded(function: Callable[..., Any], device: torch.device, *inputs: Tensor | None) -> Any:
    """Run a network on a TPU, with the batch size padded to a power of two.

    Inputs and outputs are `[rows, ...]` on the CPU. The rows must not affect each other.
    """
    count = next(len(tensor) for tensor in inputs if tensor is not None)
    # Pad by repeating rows, since zeros may be invalid input. Their outputs are dropped below.
    rows = torch.arange(padded_size(count, device)) % count
    mark_step(device)
    _torch_xla().manual_seed(int(torch.randint(2**31, ())))  # its dropout ignores torch's seed
    padded = [None if tensor is None else tensor[rows].to(device) for tensor in inputs]
    outputs = function(*padded)
    mark_step(device)
    return recursively_apply(lambda output: output.cpu()[:count], outputs)


def _torch_xla() -> Any:
    if not util.find_spec("torch_xla"):
        raise DactyloError(f"{arg('device', 'xla')} needs torch_xla. {_INSTALL_HINT}")
    try:
        return import_module("torch_xla")
    except ImportError as error:
        raise DactyloError(
            f"torch_xla does not load beside torch {torch.__version__} ({first_sentence(error)}). "
            f"Their versions must be the same. {_INSTALL_HINT}"
        ) from error
