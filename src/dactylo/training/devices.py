"""What the machine is good at, and what it needs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import is_torch_xla_available, parse_flag_from_env


def on_tpu() -> bool:
    return bool(is_torch_xla_available(check_is_tpu=True))


def cpu_only() -> bool:
    """Unless it is told so, accelerate takes a launcher's CPU processes for separate runs."""
    asked = parse_flag_from_env("ACCELERATE_USE_CPU")
    return bool(asked or not (on_tpu() or torch.accelerator.is_available()))


def fixed_size(size: int) -> int:
    """A TPU compiles anew for every shape, so there a size is raised to a power of two."""
    return 1 << (size - 1).bit_length() if on_tpu() else size


def has_bfloat16() -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    if on_tpu():
        return True
    if torch.cuda.is_available() and not cpu_only():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


@contextmanager
def own_accelerator() -> Iterator[Accelerator]:
    """accelerate has one precision and accumulation a process, so a caller's are set aside."""
    classes = AcceleratorState, GradientState
    kept = [(each._shared_state, dict(each._shared_state)) for each in classes]
    for state, _ in kept:
        state.clear()
    try:
        yield Accelerator(cpu=cpu_only(), mixed_precision="bf16" if has_bfloat16() else "no")
    finally:
        for state, before in kept:
            state.clear()
            state.update(before)


def return_free_memory() -> None:
    """Batches of many shapes fragment glibc's heap, until half of it is holes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
