"""Divide a machine's cores and GPUs among server processes."""

from collections.abc import Sequence
from itertools import cycle, islice

from lookonce_models.backends.devices import usable_cores
from lookonce_server.process.gpu_trials import Trial
from lookonce_server.settings import Settings

# One interpreter can feed about this many cores; fewer when they only decode, for a GPU.
CORES_A_WORKER, CORES_A_GPU_WORKER = 8, 2
# Processes take turns on a GPU, so more of them only add memory.
MOST_WORKERS_A_GPU = 6


def divide(settings: Settings, trials: Sequence[Trial]) -> list[Settings]:
    """The settings of each worker: its share of the cores, and what its GPU's trial settled."""
    cores = settings.cores or usable_cores()
    shares: list[dict[str, object]]
    if not trials:
        on_cpu = [each.on("cpu") for each in settings.models]
        shares = [{"models": tuple(on_cpu)}] * (settings.workers or -(-cores // CORES_A_WORKER))
    else:
        wanted = min(cores // CORES_A_GPU_WORKER // len(trials), MOST_WORKERS_A_GPU) or 1
        places = [trial for trial in trials for _ in range(min(wanted, trial.room))]
        if settings.workers:
            places = list(islice(cycle(trials), settings.workers))
        shares = [{"models": trial.models, "gpu": trial.gpu} for trial in places]
    return [
        settings.model_copy(update=share | {"cores": len(range(index, cores, len(shares))) or 1})
        for index, share in enumerate(shares)
    ]
