"""What runs a graph, and on how much of the machine."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from lookonce_models.utils.arrays import Tensors

Device = Literal["auto", "cpu", "openvino", "cuda", "tensorrt"]
CPU_DEVICES = frozenset({"cpu", "openvino"})
# An ONNX file, or its bytes.
Source = Path | bytes


@dataclass(frozen=True)
class Placement:
    """Where a model runs, and how much of the machine it may take. None means the default."""

    device: Device = "auto"
    gpu: int = 0
    cores: int | None = None
    max_batch: int | None = None
    # For a trial of a GPU: how many processes will each hold the model there.
    workers: int | None = None
    # False once a trial has found no GPU to use, so that `auto` chooses only among the CPU's.
    tries_gpu: bool = True


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores this process may run on, within its container's quota, which ORT ignores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota.isdecimal():  # No quota reads `max` or `-1`.
                return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1


class Backend(Protocol):
    """Runs batches of inputs through a graph, from any thread.

    Up to `concurrency` batches of up to `max_batch` are worth running at once.
    """

    # Its name, only to be shown. Decide by the facts that follow.
    provider: str
    # The value of `--device` that would choose it again.
    device: Device = "cpu"
    # Whether it runs on the cores that decode. If not, it has a GPU, and batches pay.
    shares_cores: bool = True
    # Whether batches may differ in height and width.
    has_free_shape: bool = False
    # If so, any rows and columns at which it is faster than at others.
    fast_shapes: tuple[tuple[int, int], ...] = ()
    cuda_graphs: bool = False
    concurrency: int
    max_batch: int

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        """Give each input's outputs. `alone` lets the batch take every core, as nothing waits."""

    def warm(self, example: Tensors) -> None:
        """Do the slow first runs now. This may lower `max_batch`, to what memory allows."""
        self.run([example])
