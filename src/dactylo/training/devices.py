"""What the hardware is good at."""

import torch


def has_bfloat16() -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
