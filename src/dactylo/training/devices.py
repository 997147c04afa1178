"""Chooses the device to train on, and the precision that suits it."""

import ctypes
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env, send_to_device
from torch import Tensor, nn

from dactylo.errors import DactyloError, first_sentence, logger
from dactylo.training.distributed import is_launched
from dactylo.training.xla import ONE_CHIP, call_padded, has_tpu, xla_device

CPU = torch.device("cpu")


@dataclass(frozen=True)
class DeviceChoice:
    """A device, and whether the CPU may take its place if it fails."""

    device: torch.device = CPU
    may_fall_back: bool = False

    def verified(self, step: Callable[[torch.device], object]) -> "DeviceChoice":
        """Run `step` on the device, and give the device_choice on which it works."""
        if self.device == CPU:
            step(CPU)
            return self
        try:
            step(self.device)
        except (DactyloError, OSError):
            raise
        except Exception as error:  # a missing kernel, type or driver has no error of its own
            cause = f"Cannot train on {self.device} ({first_sentence(error)}). {_remedy(error)}"
            if not self.may_fall_back:
                raise DactyloError(f"{cause} Or use --device cpu.") from error
            logger.warning(f"{cause} Using the CPU, which is slower.")
            return DeviceChoice().verified(step)
        return self


def choose_device(name: str) -> DeviceChoice:
    """The device that `--device` names, once a one-layer network has taken a step on it."""
    device = _best_device() if name == "auto" else _named_device(name)
    if is_launched() and device.type == "xla":
        raise DactyloError(ONE_CHIP)
    if is_launched() and device != CPU:
        count = torch.get_device_module(device).device_count()
        device = torch.device(device.type, int(os.environ.get("LOCAL_RANK", 0)) % count)
    # A launcher's processes must all agree on the kind of device, so none may change its mind.
    return DeviceChoice(device, name == "auto" and not is_launched()).verified(_one_layer_step)


def _best_device() -> torch.device:
    if parse_flag_from_env("ACCELERATE_USE_CPU"):  # set by `accelerate launch --cpu`
        return CPU
    if has_tpu():
        return xla_device()
    return torch.accelerator.current_accelerator(check_available=True) or CPU


def _named_device(name: str) -> torch.device:
    if name == "xla":
        return xla_device()
    if not torch.get_device_module(device := torch.device(name)).is_available():
        raise DactyloError(
            f"--device is {name}, and torch {torch.__version__} finds no such device. "
            "Use --device cpu, or install a build of torch for your GPU."
        )
    return device


def describe_device(device: torch.device) -> str:
    """'the CPU in float32', or 'cuda (NVIDIA A100) in bfloat16'."""
    name = "the CPU" if device == CPU else device.type
    if device.type == "cuda":
        name += f" ({torch.cuda.get_device_name(device)})"
    elif device.type == "xla":
        name += f" ({os.environ.get('PJRT_DEVICE')})"
    return f"{name} in {'bfloat16' if has_bfloat16(device) else 'float32'}"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Older releases of torch cannot tell, and so train in float32.
    features: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return device == CPU and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def autocast(device: torch.device) -> torch.autocast:
    """Mixed precision, on a device that has bfloat16."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def batch_device(device: torch.device) -> torch.device:
    """Where batches and losses go for a model on `device`. For a TPU, that is the CPU."""
    return CPU if device.type == "xla" else device


def call_on(device: torch.device, function: Callable[..., Any], *inputs: Tensor | None) -> Any:
    """Run a network that is on `device`. Its outputs are on the `batch_device`."""
    if device.type == "xla":
        return call_padded(function, device, *inputs)
    return function(*send_to_device(inputs, device))


class OnDevice(nn.Module):
    """Runs a model by `call_on` and under `autocast`. A loss on its outputs stays in float32."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.model, self._device = model, device

    def forward(self, *inputs: Tensor | None) -> Any:
        with autocast(self._device):
            return call_on(self._device, self.model, *inputs)


def trim_heap() -> None:
    """Batches of many shapes fragment glibc's heap, until half of it is holes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _one_layer_step(device: torch.device) -> None:
    """Finds a GPU that this build of torch cannot use, before any data is prepared."""
    weight = torch.ones(8, 8, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad((weight @ weight).relu().sum(), weight)
    gradient.cpu()  # a GPU reports its errors only when a result is fetched


def _remedy(error: Exception) -> str:
    if "out of memory" in str(error):
        return "A lower --batch-size needs less memory."
    return "Another build of torch may support it: see https://pytorch.org/get-started/locally."
