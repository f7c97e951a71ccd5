"""Divide a machine's cores and GPUs among server processes.

The models are tried on each device before any worker starts, so that the workers fit and agree.
"""

import logging
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

from lookonce_models.backends import cuda, cuda_runtime, gpus
from lookonce_models.backends.backend import CPU_DEVICES, Device, usable_cores
from lookonce_models.errors import DeviceError
from lookonce_models.loading.loader import has_choice_of_runtime
from lookonce_server.inference.registry import load_at_start
from lookonce_server.process import logs
from lookonce_server.process.supervisor import end_with_parent
from lookonce_server.settings import ModelSettings, Settings

# One interpreter can feed about this many cores; fewer when they only decode, for a GPU.
CORES_A_WORKER, CORES_A_GPU_WORKER = 8, 2
# Processes take turns on a GPU, so more of them only add memory.
MAX_WORKERS_A_GPU = 6

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Trial:
    """What a GPU can do: the models with their devices and batches settled, for `room` workers."""

    gpu: int
    models: tuple[ModelSettings, ...]
    room: int
    # For each model.
    on_gpu: tuple[bool, ...] = ()


def try_gpus(settings: Settings) -> list[Trial]:
    """The trials of the GPUs to use. Raises if a model must have a GPU, and none will do."""
    devices = {model.device or settings.device for model in settings.models}
    if devices <= CPU_DEVICES:
        return []
    try:
        count = gpus.count()
        with ThreadPoolExecutor(count) as threads:
            outcomes = list(threads.map(partial(_try_apart, settings, count), range(count)))
        trials = [each for each in outcomes if isinstance(each, Trial)]
        if not trials:
            raise DeviceError("; ".join(dict.fromkeys(map(str, outcomes))))
    except DeviceError as error:
        if devices - {"auto", *CPU_DEVICES}:
            name = "TensorRT" if "tensorrt" in devices else "CUDA"
            raise DeviceError(f"{name} is unavailable: {error}") from None
        log.info("Using the CPU, because CUDA is unavailable: %s", error)
        return []
    best = max((trial.on_gpu for trial in trials), key=sum)
    for gpu, outcome in enumerate(outcomes):
        if not isinstance(outcome, Trial) or outcome.on_gpu != best:
            cause = "not every model runs on it" if isinstance(outcome, Trial) else outcome
            log.warning("Leaving out GPU %d: %s", gpu, cause)
    return [trial for trial in trials if trial.on_gpu == best and any(best)]


def _try_apart(settings: Settings, count: int, gpu: int) -> Trial | DeviceError:
    """A process gives a GPU's memory back only by ending, so each trial has its own."""
    workers = -(-(settings.workers or 1) // count)
    with _own_process() as process:
        try:
            return process.submit(_try, settings.model_copy(update={"gpu": gpu}), workers).result()
        except BrokenExecutor:
            return DeviceError(f"the process that tried GPU {gpu} crashed")
        except DeviceError as error:
            return error


def _own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), end_with_parent)


def _try(settings: Settings, workers: int) -> Trial:
    logs.log_as_json(settings.log_level)
    try:
        cuda_runtime.start(settings.gpu)
        before, _ = cuda.memory(settings.gpu)
        backends = [load_at_start(settings, model, workers).backend for model in settings.models]
        after, _ = cuda.memory(settings.gpu)
    except DeviceError as error:
        raise DeviceError(error.__cause__ or error) from None  # `try_gpus` names the device.
    finally:
        logs.flush()
    models = (
        model.on(backend.device, backend.max_batch)
        for model, backend in zip(settings.models, backends, strict=True)
    )
    on_gpu = tuple(not backend.shares_cores for backend in backends)
    return Trial(settings.gpu, tuple(models), cuda.room_for_workers(before, before - after), on_gpu)


def _with_runtime(settings: Settings, model: ModelSettings) -> ModelSettings:
    """The model, held to the CPU's runtime that `auto` chooses for it."""
    if (model.device or settings.device) != "auto" or not has_choice_of_runtime(model.source):
        return model
    with _own_process() as process:
        try:
            return model.on(process.submit(_runtime_of, settings, model).result())
        except BrokenExecutor:
            cause = "the process that tried OpenVINO crashed"
            log.warning("%s runs on ONNX Runtime, because %s", model.source, cause)
            return model.on("cpu")


def _runtime_of(settings: Settings, model: ModelSettings) -> Device:
    logs.log_as_json(settings.log_level)
    try:
        return load_at_start(settings, model).backend.device
    finally:
        logs.flush()


def divide(settings: Settings, trials: Sequence[Trial]) -> list[Settings]:
    """The settings of each worker: its share of the cores, and what its GPU's trial settled."""
    cores = settings.cores or usable_cores()
    shares: list[dict[str, object]]
    if not trials:
        settings = settings.model_copy(update={"tries_gpu": False})
        count = settings.workers or -(-cores // CORES_A_WORKER)
        models = settings.models
        # A lone worker has none to agree with, and a trial would double its start-up.
        if count > 1:
            models = tuple(_with_runtime(settings, model) for model in models)
        shares = [{"models": models}] * count
    else:
        wanted = min(cores // CORES_A_GPU_WORKER // len(trials), MAX_WORKERS_A_GPU) or 1
        places = [trial for trial in trials for _ in range(min(wanted, trial.room))]
        if settings.workers:
            places = list(islice(cycle(trials), settings.workers))
        shares = [{"models": trial.models, "gpu": trial.gpu} for trial in places]
    return [
        settings.model_copy(update=share | {"cores": len(range(index, cores, len(shares))) or 1})
        for index, share in enumerate(shares)
    ]
