"""Train in bf16 where the device has instructions for it."""

import torch


def has_bf16(device: str) -> bool:
    """Whether the device has bf16 instructions. Emulated, it is several times slower than fp32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: str) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, enabled=has_bf16(device))
