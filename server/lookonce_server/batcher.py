"""Carry pictures from the event loop through decoding and the engine, and back."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Semaphore

from lookonce_models import images, sessions
from lookonce_models.arrays import Floats
from lookonce_models.detector import Detector
from lookonce_models.devices import usable_cores
from lookonce_models.errors import UnavailableError, drop_traceback
from lookonce_models.frames import Frame
from lookonce_models.options import Options
from lookonce_models.postprocess import answer
from lookonce_models.results import Result
from lookonce_models.stopwatch import Stopwatch
from lookonce_server.metrics import Metrics

FAILURES_UNTIL_BROKEN = 3

log = logging.getLogger("lookonce")


@dataclass(slots=True)
class Job:
    # Returns the image file. It runs on a thread, so that unpacking a body blocks no one.
    read: Callable[[], bytes]
    options: Options
    future: asyncio.Future[Result]
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def settle(self, outcome: Result | Exception) -> None:
        """Hand the outcome to the event loop, from any thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self.future.get_loop().call_soon_threadsafe(self._deliver, outcome)

    def _deliver(self, outcome: Result | Exception) -> None:
        if self.future.cancelled():
            return
        if isinstance(outcome, Exception):
            drop_traceback(outcome)
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class Batcher:
    """No timer: a free engine takes whatever has queued, so a lone picture never waits."""

    def __init__(self, detector: Detector, metrics: Metrics, cores: int | None = None) -> None:
        self.detector, self._metrics = detector, metrics
        self.failures = 0
        self._unanswered = 0
        self._decoded: deque[tuple[Job, Frame]] = deque()
        runners = detector.engine.concurrency
        self._free_runners = Semaphore(runners)
        # Beside the engine's threads, a GPU needs every core decoding, and the CPU only one.
        cores = cores or usable_cores()
        threads = runners + (1 if detector.engine.provider == sessions.CPU else cores)
        self._threads = ThreadPoolExecutor(threads, "lookonce", _yield_to_loop)
        # Huge pictures take turns here, so that they do not tie up the other threads.
        self._patient_thread = ThreadPoolExecutor(1, "lookonce-huge")

    @property
    def broken(self) -> bool:
        return self.failures >= FAILURES_UNTIL_BROKEN

    def submit(self, read: Callable[[], bytes], options: Options) -> asyncio.Future[Result]:
        """Cancelling the future drops whatever work on the picture has not begun."""
        job = Job(read, options, asyncio.get_running_loop().create_future())
        self._unanswered += 1
        self._metrics.queue_depth.inc()
        job.future.add_done_callback(lambda _: self._close(job))
        self._threads.submit(self._work, job)
        return job.future

    def _close(self, job: Job) -> None:
        job.read = bytes  # A job that is still queued must not keep its image alive.
        self._unanswered -= 1
        self._metrics.queue_depth.dec()
        if not job.future.cancelled() and not job.future.exception():
            self._metrics.count(job.future.result())

    def _work(self, job: Job, *, patient: bool = False) -> None:
        if job.future.cancelled():
            return
        job.stopwatch.lap("queue")
        try:
            data = job.read()
            if not patient and images.takes_turns(data):
                self._patient_thread.submit(self._work, job, patient=True)
                return
            frame = self.detector.prepare(data)
        except Exception as error:
            job.settle(error)
            return
        job.stopwatch.lap("decode")
        self._decoded.append((job, frame))
        if patient:
            self._threads.submit(self._run_batches)
        else:
            self._run_batches()

    def _run_batches(self) -> None:
        """The thread that finds the engine free runs it, which saves handing over to another."""
        while self._decoded and self._free_runners.acquire(blocking=False):
            try:
                self._run_batch()
            finally:
                self._free_runners.release()

    def _run_batch(self) -> None:
        engine = self.detector.engine
        if not (batch := self._take(engine.max_batch)):
            return
        for job, _ in batch:
            job.stopwatch.lap("queue")
        try:
            tensors = [frame.tensor for _, frame in batch]
            outputs = engine.run(tensors, alone=self._unanswered <= len(batch))
        except Exception:
            log.exception("The engine failed on a batch of %d", len(batch))
            self.failures += 1
            self._metrics.engine_failures.inc()
            for job, _ in batch:
                job.settle(UnavailableError("the engine failed on this batch; see the server log"))
            return
        self.failures = 0
        self._metrics.batch_size.labels(self.detector.card.name).observe(len(batch))
        for job, _ in batch:
            job.stopwatch.lap("inference")
        for (job, frame), output in zip(batch, outputs, strict=True):
            job.settle(self._finish(job, frame, output, len(batch)))

    def _take(self, most: int) -> list[tuple[Job, Frame]]:
        batch: list[tuple[Job, Frame]] = []
        with suppress(IndexError):  # Another runner may empty the queue at any moment.
            while len(batch) < most:
                job, frame = self._decoded.popleft()
                if not job.future.cancelled():
                    batch.append((job, frame))
        return batch

    def _finish(self, job: Job, frame: Frame, output: Floats, size: int) -> Result | Exception:
        card = self.detector.card
        job.stopwatch.lap("queue")
        try:
            return answer(output, frame, card, job.options, size, job.stopwatch)
        except Exception as error:
            return error


def _yield_to_loop() -> None:
    """A waking thread that preempted the event loop would only stall on the GIL that it holds."""
    with suppress(AttributeError, OSError):  # Only Linux has this policy.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
