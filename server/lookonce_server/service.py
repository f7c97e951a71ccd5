"""What the routes share: the models, the metrics and the limits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from starlette.requests import HTTPConnection, Request

from lookonce_models.errors import TooLargeError, TooSlowError
from lookonce_models.results import Result
from lookonce_server.access import has_key
from lookonce_server.budget import Budget
from lookonce_server.catalogue import Catalogue
from lookonce_server.departure import Departure
from lookonce_server.metrics import Metrics
from lookonce_server.schemas import Query
from lookonce_server.settings import Settings

# The default queue holds this many rounds of full batches.
QUEUE_ROUNDS, SHORTEST_QUEUE = 8, 64
SECONDS_BETWEEN_CHORES = 1.0


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.metrics = settings, Metrics()
        self.catalogue = Catalogue(settings, self.metrics)
        engine = self.catalogue.batchers[0].detector.engine
        places = max(QUEUE_ROUNDS * engine.concurrency * engine.max_batch, SHORTEST_QUEUE)
        self.streams = Budget(settings.max_streams, "open streams")
        stream_bytes = max(settings.max_queued_bytes, 2 * settings.max_frame_bytes)
        self.stream_bytes = Budget(stream_bytes, "bytes held by streams")
        self._queue = Budget(settings.max_queue or places, "queued pictures")
        self._bytes = Budget(max(settings.max_queued_bytes, settings.max_bytes), "queued bytes")
        # DeepStack's key is inside the body, so such bodies are read before they can be trusted.
        self._strangers_bytes = Budget(settings.max_bytes, "bytes from clients with no key header")

    @staticmethod
    def of(connection: HTTPConnection) -> "Service":
        service: Service = connection.app.state.service
        return service

    async def do_chores(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_CHORES)
            self.metrics.tick()
            await self.catalogue.tend()

    @asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """Read a body within the limits. Its bytes count as queued until the block ends."""
        limit, seconds = self.settings.max_bytes, self.settings.body_timeout
        declared = int(request.headers.get("content-length", 0))
        check_size(declared, limit)
        # Refuse early where possible, but give no place to a client that is still sending.
        self._queue.check()
        budget = self._bytes if has_key(request, self.settings) else self._strangers_bytes
        budget.check(declared)
        with budget.account() as take:
            chunks, size = [], 0
            try:
                async with asyncio.timeout(seconds):
                    async for chunk in request.stream():
                        check_size(size := size + len(chunk), limit)
                        take(len(chunk))
                        chunks.append(chunk)
            except TimeoutError:
                raise TooSlowError(f"the body did not arrive within {seconds:g} s") from None
            body = b"".join(chunks)
            chunks.clear()
            yield body

    async def detect(
        self, request: Request, reads: Sequence[Callable[[], bytes]], query: Query
    ) -> list[Result]:
        """Answer a request whose body has been read, or drop the work if its client leaves."""
        batcher = self.catalogue.choose(query)
        with self._queue.account() as take:
            take(len(reads))
            jobs = [batcher.submit(read, query) for read in reads]
            with Departure(request.receive, jobs):
                return [await job for job in jobs]


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"the image is too large: the limit is {limit:,} bytes")
