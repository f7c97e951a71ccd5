"""What the NVIDIA driver says of this machine's GPUs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pynvml

from lookonce_models.errors import DeviceError


@dataclass(frozen=True)
class Usage:
    """A GPU, numbered as `nvidia-smi` does. What it does not report is None."""

    index: int
    busy_share: float | None
    used_bytes: int | None
    total_bytes: int | None


def count() -> int:
    """Count the GPUs that CUDA will show this process. Raises the cause if there are none."""
    try:
        pynvml.nvmlInit()
        present: int = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise DeviceError(f"no NVIDIA driver answers ({error})") from None
    if (names := _visible_names()) is not None:
        present = min(present, len(names))
    if not present:
        raise DeviceError("no GPU is visible")
    return present


def usage() -> list[Usage]:
    """Each visible GPU's load and memory. The list is empty until `count` has found a driver."""
    found, names = [], _visible_names()
    for index in range(_ask(pynvml.nvmlDeviceGetCount) or 0):
        if (gpu := _ask(pynvml.nvmlDeviceGetHandleByIndex, index)) is None:
            continue
        uuid = _ask(pynvml.nvmlDeviceGetUUID, gpu) or ""
        if names is None or str(index) in names or uuid.startswith(names):
            load = _ask(pynvml.nvmlDeviceGetUtilizationRates, gpu)
            memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, gpu)
            used, total = (memory.used, memory.total) if memory else (None, None)
            found.append(Usage(index, load.gpu / 100 if load else None, used, total))
    return found


def _visible_names() -> tuple[str, ...] | None:
    """The indices or beginnings of UUIDs that CUDA is held to. The driver itself ignores them."""
    if (variable := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    names = (name.strip() for name in variable.split(","))
    return tuple(takewhile(lambda name: name not in ("", "-1"), names))


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None
