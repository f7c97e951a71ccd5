"""What the NVIDIA driver says of this machine's GPUs."""

import os
from contextlib import suppress
from dataclasses import dataclass

import pynvml

from lookonce_models.errors import DeviceError


@dataclass(frozen=True)
class Usage:
    busy_share: float
    used_bytes: int
    total_bytes: int


def count() -> int:
    """Count the GPUs that CUDA will show this process. Raises the cause if there are none."""
    try:
        pynvml.nvmlInit()
        present: int = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise DeviceError(f"no NVIDIA driver answers ({error})") from None
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:  # The driver ignores it.
        present = min(present, sum(name not in ("", "-1") for name in visible.split(",")))
    if not present:
        raise DeviceError("no GPU is visible")
    return present


def usage() -> list[Usage]:
    """Each GPU's load and memory. The list is empty until `count` has found a driver."""
    found = []
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetCount()):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            busy = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100
            found.append(Usage(busy, memory.used, memory.total))
    return found
