"""What the routes share: the models, the cameras, the metrics and the limits."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cache

from starlette.requests import HTTPConnection, Request

from lookonce_client.options import Query
from lookonce_client.results import Result
from lookonce_models.errors import TooSlowError, UnavailableError
from lookonce_server.cameras.cameras import Cameras
from lookonce_server.cameras.following import Follower
from lookonce_server.cameras.metrics import CameraCollector
from lookonce_server.http.access import has_key
from lookonce_server.http.disconnect import DisconnectWatch
from lookonce_server.http.limiter import Limiter, Share, check_size
from lookonce_server.inference.registry import ModelRegistry
from lookonce_server.inference.watchdog import Watchdog
from lookonce_server.metrics import Metrics
from lookonce_server.process import logs
from lookonce_server.settings import Settings

# The default queue holds this many rounds of full batches.
QUEUE_ROUNDS, MIN_QUEUE = 8, 64
MAX_PICTURES, MAX_REPORTS = 16, 16
SECONDS_BETWEEN_TICKS = 1.0
# A hung worker fails its health checks for this long first, so that traffic can move away.
SECONDS_BEFORE_REPLACING = 5.0
# Batches wait while a new model is built for the GPU, which takes TensorRT minutes.
GPU_BUILD_ALLOWANCE = 30

log = logging.getLogger("lookonce")


class Service:
    def __init__(self, settings: Settings, names: Sequence[str] = ()) -> None:
        self.settings, self.metrics = settings, Metrics()
        self._watchdog = Watchdog(settings.inference_timeout)
        self.registry = ModelRegistry(settings, self.metrics, self._watchdog, names)
        self.cameras = Cameras(settings, self.registry)
        self.metrics.include(CameraCollector(self.cameras))
        self.configuration = Follower(self.cameras)
        # Ends this process so that a new one serves. Under Ray, failing health does that.
        self.replace_worker: Callable[[], object] | None = None
        backend = self.registry.batchers[0].pipeline.backend
        places = max(QUEUE_ROUNDS * backend.concurrency * backend.max_batch, MIN_QUEUE)
        self.streams = Limiter(settings.max_streams, "open streams")
        self.event_streams = Limiter(settings.max_streams, "open streams of events")
        # One stream holds a frame being answered, the next, and one that is still arriving.
        stream_bytes = max(settings.max_queued_bytes, 3 * settings.max_frame_bytes)
        self.stream_bytes = Limiter(stream_bytes, "bytes held by streams")
        self.pictures = Limiter(MAX_PICTURES, "pictures being made")
        self.reports = Limiter(MAX_REPORTS, "reports being made")
        # They are made one at a time, which leaves the other cores to detection.
        self.report_turn = asyncio.Lock()
        self._queue = Limiter(settings.max_queue or places, "queued images")
        self._bytes = Limiter(max(settings.max_queued_bytes, settings.max_bytes), "queued bytes")
        # DeepStack's key is inside the body, so such bodies are read before they can be trusted.
        self._keyless_bytes = Limiter(settings.max_bytes, "bytes from clients with no key header")

    @staticmethod
    def of(connection: HTTPConnection) -> "Service":
        service: Service = connection.app.state.service
        return service

    def check_health(self) -> None:
        if stall := self._watchdog.stall():
            raise UnavailableError(stall)
        self.registry.check_health()

    def start_background_tasks(self) -> list[asyncio.Task[None]]:
        """Start the watchdog, the metrics and reloading, each as its own task."""
        reloading = self.registry.reload_changed, self.configuration.follow
        steps = (self._watch_for_stalls, self._update_metrics, *reloading)
        return [asyncio.create_task(_repeat(step)) for step in steps]

    async def _watch_for_stalls(self) -> None:
        allowance = GPU_BUILD_ALLOWANCE if self.registry.is_blocking_batches else 1
        self._watchdog.tick(SECONDS_BETWEEN_TICKS / allowance)
        stall = self._watchdog.stall(SECONDS_BEFORE_REPLACING)
        if self.replace_worker and (stall or self.registry.has_lost_gpu):
            log.error("Replacing this worker, because %s", stall or "its GPU fails every batch")
            logs.flush()
            self.replace_worker()

    async def _update_metrics(self) -> None:
        self.metrics.tick()

    @asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """Read a body within the limits. Its bytes count as queued until the block ends."""
        declared = int(request.headers.get("content-length", 0))
        check_size(declared, self.settings.max_bytes)
        # Refuse early where possible, but give no place to a client that is still sending.
        self._queue.check()
        limiter = self._bytes if has_key(request, self.settings) else self._keyless_bytes
        limiter.check(declared)
        with Share(limiter) as share:
            yield await self._read(request, share, declared)

    async def _read(self, request: Request, share: Share, declared: int) -> bytes:
        chunks, size, seconds = [], 0, self.settings.body_timeout
        deadline = asyncio.timeout(seconds)

        def on_evict() -> None:
            if not deadline.expired():
                deadline.reschedule(0)

        try:
            async with deadline:
                async for chunk in request.stream():
                    check_size(size := size + len(chunk), self.settings.max_bytes)
                    share.hold(size, on_evict, declared)
                    chunks.append(chunk)
        except TimeoutError:
            if deadline.when() == 0:
                raise UnavailableError(
                    "the server is short of memory, and evicted this stalled or large upload"
                ) from None
            raise TooSlowError(f"the body did not arrive within {seconds:g} s") from None
        share.hold(size)
        return b"".join(chunks)

    async def detect(
        self, request: Request, reads: Sequence[Callable[[], bytes]], query: Query
    ) -> list[Result]:
        """Answer a request whose body has been read, or drop the work if its client leaves."""
        batcher = self.registry.choose(query)
        with Share(self._queue) as places:
            places.hold(len(reads))
            if query.tiles:
                reads = [cache(read) for read in reads]
                counts = [await batcher.count_inputs(read, query) for read in reads]
                # One image's tiles may overfill the queue, or they would never fit a busy one.
                places.hold(sum(counts) - max(counts) + 1)
                places.overdraw(max(counts) - 1)
            jobs = [batcher.submit(read, query) for read in reads]
            with DisconnectWatch(request.receive, jobs):
                return [(await job).result() for job in jobs]


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(SECONDS_BETWEEN_TICKS)
        try:
            await step()
        except Exception:
            log.exception("A background task failed, and will be tried again")
