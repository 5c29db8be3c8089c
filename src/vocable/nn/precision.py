"""Which number format a device is fast in."""

import torch


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    unrestricted = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can lower it.
    return device.type == "cpu" and unrestricted and torch.cpu._is_avx512_bf16_supported()
