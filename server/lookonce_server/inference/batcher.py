"""Carry images from the event loop through decoding and the backend, and back."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from lookonce_client.images import ImageLike
from lookonce_client.options import Options
from lookonce_models.errors import LookonceError, UnavailableError, drop_traceback
from lookonce_models.findings import Findings
from lookonce_models.imaging.decoding import OpenedImage
from lookonce_models.imaging.formats import MAX_SIDE
from lookonce_models.imaging.tiling import count_inputs
from lookonce_models.pipeline import Pipeline
from lookonce_server.inference.scheduler import Batch, Job, Scheduler
from lookonce_server.inference.watchdog import Watchdog
from lookonce_server.metrics import Metrics

FAILURES_UNTIL_BROKEN = 3
# The largest images take far longer to decode than any batch takes to run.
DECODING_ALLOWANCE = 4

Outcomes = Sequence[tuple[Job, Findings | Exception]]

log = logging.getLogger("lookonce")


class Batcher:
    """Takes one model's images through its pipeline, on threads that the scheduler directs."""

    def __init__(
        self, pipeline: Pipeline, metrics: Metrics, cores: int, watchdog: Watchdog
    ) -> None:
        self.pipeline, self._metrics, self._watchdog = pipeline, metrics, watchdog
        self.failures = 0
        self._scheduler = Scheduler(cores, pipeline.backend)
        self._threads = ThreadPoolExecutor(cores + pipeline.backend.concurrency, "lookonce")
        # Huge images take turns here, so that they do not tie up the other threads.
        self._huge_image_thread = ThreadPoolExecutor(1, "lookonce-huge")
        self._huge_images: dict[Job, OpenedImage] = {}

    @property
    def broken(self) -> bool:
        return self.failures >= FAILURES_UNTIL_BROKEN

    def submit(
        self, read: Callable[[], ImageLike], options: Options, *, is_frame: bool = False
    ) -> asyncio.Future[Findings]:
        """Queue an image. Cancelling the future drops whatever work on the image has not begun."""
        job = Job(
            options, read=read, future=asyncio.get_running_loop().create_future(), is_frame=is_frame
        )
        self._metrics.queue_depth.inc()
        job.future.add_done_callback(lambda _: self._close(job))
        self._scheduler.add(job)
        self._wake_thread()
        return job.future

    async def count_inputs(self, read: Callable[[], ImageLike], options: Options) -> int:
        """How many inputs an image will become, which for `tiles=auto` takes its header."""
        size = MAX_SIDE, MAX_SIDE
        if options.tiles == "auto":
            size = await asyncio.to_thread(lambda: self.pipeline.open(read(), options).size)
        return count_inputs(options.tiles, size, self.pipeline.card)

    def _close(self, job: Job) -> None:
        job.read = bytes  # A job that is still queued must not keep its image alive.
        self._huge_images.pop(job, None)
        self._scheduler.close(job)
        self._metrics.queue_depth.dec()

    def _wake_thread(self) -> None:
        if self._scheduler.claim_thread():
            self._threads.submit(self._work)

    def _work(self) -> None:
        while task := self._scheduler.next_step():
            if isinstance(task, Job):
                with self._failing_only([task]):
                    self._open(task)
            else:
                with self._failing_only(task):
                    self._run(task)
                self._scheduler.end_batch()

    @contextmanager
    def _failing_only(self, jobs: Sequence[Job]) -> Iterator[None]:
        """A fault, expected or not, must cost neither a thread nor an answer."""
        try:
            yield
        except LookonceError as error:
            self._settle([(job, error) for job in jobs])
        except BaseException:  # A panic in a Rust library is no `Exception`.
            log.exception("Unexpected error in a batcher")
            cause = "an unexpected error stopped this request; see the server log"
            self._settle([(job, UnavailableError(cause)) for job in jobs])

    def _open(self, job: Job) -> None:
        if not job.future.cancelled():
            job.stopwatch.lap("queue")
            with self._watchdog.watch("a decoder", DECODING_ALLOWANCE):
                opened = self.pipeline.open(job.read(), job.options)
            if opened.is_huge:
                self._huge_images[job] = opened
                self._huge_image_thread.submit(self._decode_huge, job)
            else:
                self._decode(job, opened)

    def _decode_huge(self, job: Job) -> None:
        with self._failing_only([job]):
            if (opened := self._huge_images.pop(job, None)) and not job.future.cancelled():
                job.stopwatch.lap("queue")
                self._decode(job, opened)
                self._wake_thread()

    def _decode(self, job: Job, opened: OpenedImage) -> None:
        with self._watchdog.watch("a decoder", DECODING_ALLOWANCE):
            self.pipeline.preprocess(job, opened)
        self._scheduler.add_decoded(job)

    def _run(self, batch: Batch) -> None:
        if not (batch := [job for job in batch if not job.future.cancelled()]):
            return
        try:
            runs = math.ceil(
                sum(len(job.inputs) for job in batch) / self.pipeline.backend.max_batch
            )
            with self._watchdog.watch("a batch", runs):
                self.pipeline.infer(batch, alone=self._scheduler.unanswered <= len(batch))
        except Exception:
            log.exception("The backend failed on a batch of %d", len(batch))
            self.failures += 1
            self._metrics.backend_failures.inc()
            cause = "the backend failed on this batch; see the server log"
            self._settle([(job, UnavailableError(cause)) for job in batch])
        else:
            self.failures = 0
            self._settle([(job, self._finish(job)) for job in batch])

    def _finish(self, job: Job) -> Findings | Exception:
        try:
            return self.pipeline.findings(job)
        except LookonceError as error:
            return error

    def _settle(self, outcomes: Outcomes) -> None:
        """Hand outcomes to the event loop, waking it only once."""
        with suppress(RuntimeError):  # The loop has closed.
            outcomes[0][0].future.get_loop().call_soon_threadsafe(self._deliver, outcomes)

    def _deliver(self, outcomes: Outcomes) -> None:
        answered = []
        for job, outcome in outcomes:
            if job.future.done():
                continue
            if isinstance(outcome, Exception):
                drop_traceback(outcome)
                job.future.set_exception(outcome)
            else:
                job.future.set_result(outcome)
                answered.append(outcome)
        if answered:  # Counting can wait until the replies have gone.
            asyncio.get_running_loop().call_soon(self._metrics.count_batch, answered)
