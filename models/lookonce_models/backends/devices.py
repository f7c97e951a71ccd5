"""What this machine can run a model on."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Device = Literal["auto", "cpu", "cuda", "tensorrt"]


@dataclass(frozen=True)
class Placement:
    """Where a model runs, and how much of the machine it may take. None means the default."""

    device: Device = "auto"
    gpu: int = 0
    cores: int | None = None
    max_batch: int | None = None
    # For a trial of a GPU: how many processes will each hold the model there.
    workers: int | None = None


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores this process may run on, within its container's quota, which ORT ignores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota.isdecimal():  # No quota reads `max` or `-1`.
                return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1
