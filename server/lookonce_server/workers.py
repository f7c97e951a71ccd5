"""Divide a large machine among several server processes."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from prometheus_client.multiprocess import mark_process_dead

from lookonce_models import gpus
from lookonce_models.devices import usable_cores
from lookonce_models.errors import DeviceError, UnavailableError
from lookonce_server.metrics import SHARED_FOLDER
from lookonce_server.settings import Settings

# One interpreter can feed about this many cores; fewer when they only decode, for a GPU.
CORES_A_WORKER, CORES_A_GPU_WORKER = 8, 2
# Each worker holds its own copy of the model's graphs in the GPU's memory.
MOST_WORKERS_A_GPU = 6
SECONDS_BEFORE_RESTART = 1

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


def supervise(work: Callable[[Settings], None], shares: Sequence[Settings]) -> None:
    """Run a process for each share until told to stop. One that is killed is replaced."""
    context = multiprocessing.get_context("spawn")
    running: dict[int, tuple[BaseProcess, Settings, bool]] = {}

    def start(share: Settings, is_first: bool) -> None:
        process = context.Process(target=work, args=(share,))
        process.start()
        running[process.sentinel] = process, share, is_first

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="lookonce-") as folder:
        os.environ[SHARED_FOLDER] = folder
        try:
            for share in shares:
                start(share, is_first=True)
            while True:
                process, share, is_first = running.pop(wait(list(running))[0])  # type: ignore[arg-type]
                process.join()
                # A replacement may fail on a file that the others, which still serve, ignore.
                if is_first and (process.exitcode or 0) > 0:
                    raise UnavailableError("a worker failed; its log above gives the cause")
                log.warning("Replacing a worker that ended with status %s", process.exitcode)
                # Its gauges would otherwise count for ever.
                mark_process_dead(process.pid)
                time.sleep(SECONDS_BEFORE_RESTART)
                start(share, is_first=False)
        finally:
            for process, *_ in running.values():
                process.terminate()
            for process, *_ in running.values():
                process.join()
