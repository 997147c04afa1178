"""What the machine is good at, and what it needs."""

import ctypes
import platform

import torch


def has_bfloat16() -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def return_free_memory() -> None:
    """Batches of many shapes fragment glibc's heap, until half of it is holes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
