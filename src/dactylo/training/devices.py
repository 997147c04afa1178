"""Chooses the device to train on, and the precision that suits it."""

import ctypes
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env
from torch import nn

from dactylo.errors import DactyloError, first_sentence, notes
from dactylo.training.processes import is_launched

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Placement:
    """A device, and whether the CPU may take its place if it fails."""

    device: torch.device = CPU
    may_fall_back: bool = False

    def tried(self, step: Callable[[torch.device], object]) -> "Placement":
        """Run `step` on the device, and give the placement on which it works."""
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
            notes.warning(f"{cause} Using the CPU, which is slower.")
            return Placement().tried(step)
        return self


def choose_device(name: str) -> Placement:
    """The device that `--device` names, once a one-layer network has taken a step on it."""
    if name == "auto":
        found = torch.accelerator.current_accelerator(check_available=True)
        # The variable is set by `accelerate launch --cpu`.
        device = found if found and not parse_flag_from_env("ACCELERATE_USE_CPU") else CPU
    else:
        device = torch.device(name)
        if not torch.get_device_module(device).is_available():
            raise DactyloError(
                f"--device is {name}, and torch {torch.__version__} finds no such device. "
                "Use --device cpu, or install a build of torch for your GPU."
            )
    if is_launched() and device != CPU:
        count = torch.get_device_module(device).device_count()
        device = torch.device(device.type, int(os.environ.get("LOCAL_RANK", 0)) % count)
    # A launcher's processes must all agree on the kind of device, so none may change its mind.
    return Placement(device, name == "auto" and not is_launched()).tried(_one_layer_step)


def describe(device: torch.device) -> str:
    """'the CPU in float32', or 'cuda (NVIDIA A100) in bfloat16'."""
    name = "the CPU" if device == CPU else device.type
    if device.type == "cuda":
        name += f" ({torch.cuda.get_device_name(device)})"
    return f"{name} in {'bfloat16' if has_bfloat16(device) else 'float32'}"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities() if device == CPU else {}
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def autocast(device: torch.device) -> torch.autocast:
    """Mixed precision, on a device that has bfloat16."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


class MixedPrecision(nn.Module):
    """Runs a model's forward pass under `autocast`, so that a loss on it stays in float32."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.model, self._device = model, device

    def forward(self, *inputs: Any) -> Any:
        with autocast(self._device):
            return self.model(*inputs)


def return_free_memory() -> None:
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
