"""Keep a process running for each worker's settings."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from time import monotonic

from prometheus_client.multiprocess import mark_process_dead

from lookonce_models.errors import UnavailableError
from lookonce_server.metrics import SHARED_FOLDER
from lookonce_server.settings import Settings

# The wait before a replacement doubles, until a worker has lived as long as the longest.
FIRST_WAIT, MAX_WAIT = 1.0, 30.0
SECONDS_TO_STOP = 30.0

Names = Sequence[str]
# Takes a worker's settings, the names for its models if they are settled, and a function to call
# with the names that it has, once they are loaded.
Work = Callable[[Settings, Names, Callable[[Names], None]], None]

log = logging.getLogger("lookonce")


@dataclass(eq=False)
class Worker:
    settings: Settings
    process: BaseProcess | None = None
    reports: Connection | None = None
    # When it began or, without a process, is to begin.
    start_time: float = 0.0
    wait: float = FIRST_WAIT
    has_loaded: bool = False


class Supervisor:
    def __init__(self, work: Work, shares: Sequence[Settings]) -> None:
        self._work, self._workers = work, [Worker(share) for share in shares]
        self._names: Names = ()

    def run(self) -> None:
        """Keep the workers running, until an error, SIGTERM or SIGHUP raises."""
        # A script's background job begins with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
                signal.signal(number, lambda *_: sys.exit())
        with ExitStack() as stack:
            if len(self._workers) > 1:  # One worker keeps its metrics in memory, which is faster.
                folder = tempfile.TemporaryDirectory(prefix="lookonce-")
                os.environ[SHARED_FOLDER] = stack.enter_context(folder)
            stack.callback(self._stop_all)
            while True:
                for worker in self._workers:
                    self._attend_to(worker)
                self._wait_for_news()

    def _wait_for_news(self) -> None:
        sentinels = [each.process.sentinel for each in self._workers if each.process]
        reports = [each.reports for each in self._workers if each.reports]
        waits = [each.start_time - monotonic() for each in self._workers if not each.process]
        wait([*sentinels, *reports], min(waits, default=None))

    def _attend_to(self, worker: Worker) -> None:
        if worker.reports and worker.reports.poll():
            with worker.reports, suppress(EOFError):
                self._take_names(worker, worker.reports.recv())
            worker.reports = None
        if worker.process and not worker.process.is_alive():
            self._plan_replacement(worker, worker.process)
        if not worker.process and worker.start_time <= monotonic():
            self._start(worker)

    def _start(self, worker: Worker) -> None:
        context = multiprocessing.get_context("spawn")
        worker.reports, sender = context.Pipe(duplex=False)
        arguments = (self._work, worker.settings, self._names, sender)
        process = context.Process(target=_work_under_parent, args=arguments)
        with sender:
            process.start()
        worker.process, worker.start_time = process, monotonic()

    def _take_names(self, worker: Worker, names: Names) -> None:
        worker.has_loaded, self._names = True, self._names or names
        if worker.process and names != self._names:  # A file changed while the workers loaded.
            worker.process.terminate()

    def _plan_replacement(self, worker: Worker, process: BaseProcess) -> None:
        # A replacement may fail on a file that the others, which still serve, ignore.
        if not worker.has_loaded and (process.exitcode or 0) > 0:
            raise UnavailableError("a worker failed to start; its log above gives the cause")
        if not worker.has_loaded and len(self._workers) == 1:
            raise UnavailableError(
                f"the worker was ended by signal {-(process.exitcode or 0)} while it loaded"
            )
        if monotonic() - worker.start_time > MAX_WAIT:
            worker.wait = FIRST_WAIT
        log.warning(
            "Replacing a worker that ended with status %s, in %g s", process.exitcode, worker.wait
        )
        if SHARED_FOLDER in os.environ:
            mark_process_dead(process.pid)  # Its gauges would otherwise count for ever.
        worker.process, worker.start_time = None, monotonic() + worker.wait
        worker.wait = min(2 * worker.wait, MAX_WAIT)

    def _stop_all(self) -> None:
        # A signal may have come between a worker's start and the record of it.
        processes = multiprocessing.active_children()
        for process in processes:
            process.terminate()
        deadline = monotonic() + SECONDS_TO_STOP
        for process in processes:
            process.join(max(0, deadline - monotonic()))
            process.kill()


def end_with_parent() -> None:
    """Make this child process stop when its parent ends, however that happens."""

    def wait_and_stop() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait_and_stop, daemon=True).start()


def _work_under_parent(work: Work, settings: Settings, names: Names, reports: Connection) -> None:
    end_with_parent()
    work(settings, names, reports.send)
