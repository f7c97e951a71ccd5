"""Divide a large machine among several server processes."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fastapi import FastAPI
from filelock import FileLock, Timeout
from prometheus_client.multiprocess import mark_process_dead
from uvicorn.config import STARTUP_FAILURE

from lookonce_models import gpus
from lookonce_models.devices import usable_cores
from lookonce_models.errors import DeviceError, LookonceError, OptionError
from lookonce_server.app import create_app
from lookonce_server.logs import log_as_json
from lookonce_server.settings import Settings

# One interpreter can feed about this many cores; fewer when they only decode, for a GPU.
CORES_A_WORKER, CORES_A_GPU_WORKER = 8, 4
# Each worker holds its own copy of the model's graphs in the GPU's memory.
MOST_WORKERS_A_GPU = 4

log = logging.getLogger("lookonce")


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
        replace(settings, cores=len(range(index, cores, count)) or 1, gpu=index % (gpu_count or 1))
        for index in range(count)
    ]


def start(shares: Sequence[Settings], folder: Path) -> FastAPI:
    """Build a worker's application, for the first share that no living worker holds."""
    log_as_json()
    try:
        index, lock = _claim(len(shares), folder)
        app = create_app(shares[index])
    except LookonceError as error:
        log.error("%s", error)
        sys.exit(STARTUP_FAILURE)
    app.state.share_lock = lock  # Held until this process ends.
    return app


def _claim(count: int, folder: Path) -> tuple[int, FileLock]:
    for index in range(count):
        lock, holder = FileLock(folder / f"{index}.lock", blocking=False), folder / f"{index}.pid"
        with suppress(Timeout):
            lock.acquire()
            if holder.exists():  # A dead worker's gauges would otherwise count for ever.
                mark_process_dead(int(holder.read_text()))  # type: ignore[no-untyped-call]
            holder.write_text(str(os.getpid()))
            return index, lock
    raise OptionError(f"all {count} workers are running already")
