"""The clients, with the videos and cameras that only the whole of lookonce can read."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event
from typing import TypeVar

from typing_extensions import override

from lookonce_client import clients
from lookonce_client.images import ImageLike
from lookonce_client.options import Query, StreamQuery
from lookonce_client.results import StreamResult
from lookonce_models.errors import UnavailableError
from lookonce_models.findings import Findings
from lookonce_models.utils.parallel import SECONDS_TO_NOTICE
from lookonce_models.watching.classes import checking_labels, with_labels

Answer = TypeVar("Answer")


class Client(clients.Client):
    """Detect objects through a lookonce server. `stream` also takes a video or a camera."""

    def find(self, image: ImageLike, query: Query) -> Findings:
        """As `Detector.find`."""
        return Findings.from_result(self.run(image, query))

    @override
    def _follow(
        self, source: str | int | Path, query: StreamQuery, fps: float | None
    ) -> Iterator[StreamResult]:
        from lookonce_models.video.following import follow  # Only video needs FFmpeg.

        query = with_labels(query, self.labels(query.model)) if query.names_classes else query
        return follow(
            source,
            checking_labels(self.find, self.labels, query),
            query,
            self.max_in_flight,
            fps=fps,
        )


class AsyncClient(clients.AsyncClient):
    """`Client` for asyncio."""

    @override
    async def _follow(
        self, source: str | int | Path, query: StreamQuery, fps: float | None
    ) -> AsyncIterator[StreamResult]:
        """The video is read on a thread, whose requests come back to this loop."""
        from lookonce_models.video.following import follow  # Only video needs FFmpeg.

        query = with_labels(query, await self.labels(query.model)) if query.names_classes else query
        loop, reader, stop = asyncio.get_running_loop(), ThreadPoolExecutor(1), Event()

        def ask(question: Coroutine[None, None, Answer]) -> Answer:
            request = asyncio.run_coroutine_threadsafe(question, loop)
            while not wait([request], SECONDS_TO_NOTICE).done:
                if stop.is_set() or loop.is_closed():
                    request.cancel()
                    raise UnavailableError("the stream was closed")
            return request.result()

        def find(image: ImageLike, options: Query) -> Findings:
            return Findings.from_result(ask(self.run(image, options)))

        checked = checking_labels(find, lambda model: ask(self.labels(model)), query)
        results = follow(source, checked, query, self.max_in_flight, stop, fps)
        try:
            while result := await loop.run_in_executor(reader, next, results, None):
                yield result
        finally:
            stop.set()
            await loop.run_in_executor(reader, results.close)
