"""Divide a large machine among several server processes."""

from contextlib import suppress

from lookonce_models.backends import gpus
from lookonce_models.backends.devices import usable_cores
from lookonce_models.errors import DeviceError
from lookonce_server.settings import Settings

# One interpreter can feed about this many cores; fewer when they only decode, for a GPU.
CORES_A_WORKER, CORES_A_GPU_WORKER = 8, 2
# Each worker holds its own copy of the model's graphs in the GPU's memory.
MOST_WORKERS_A_GPU = 6


def divide(settings: Settings) -> list[Settings]:
    """The settings of each worker: its share of the cores, and its GPU."""
    cores, gpu_count = settings.cores or usable_cores(), 0
    if settings.device != "cpu":
        with suppress(DeviceError):
            gpu_count = gpus.count()
    if gpu_count:
        each = min(max(1, cores // CORES_A_GPU_WORKER // gpu_count), MOST_WORKERS_A_GPU)
        count = settings.workers or each * gpu_count
    else:
        count = settings.workers or -(-cores // CORES_A_WORKER)
    return [
        settings.model_copy(
            update={"cores": len(range(index, cores, count)) or 1, "gpu": index % (gpu_count or 1)}
        )
        for index in range(count)
    ]
