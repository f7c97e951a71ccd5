"""Call a lookonce server, from threads or from asyncio."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, nullcontext, suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from threading import Semaphore
from typing import Generic, Self, TypeVar

import httpx
import websockets
import websockets.sync.client

from lookonce_client import notebook, protocol
from lookonce_client.errors import OptionError
from lookonce_client.images import ImageLike, detached, each_image, read_if_open
from lookonce_client.options import Query, StreamQuery
from lookonce_client.parallel import in_order
from lookonce_client.results import Result, StreamResult

NO_VIDEO = (
    "lookonce_client reads no videos or cameras; give it an iterable of frames, "
    "or install the whole of lookonce and import the client from `lookonce`"
)

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Images = Iterable[ImageLike] | AsyncIterable[ImageLike]


class BaseClient(Generic[Http]):
    _http_type: type[Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float = 30.0,
        retries: int = 5,
        max_in_flight: int = 8,
    ) -> None:
        """Use the server at `url`. If it is busy, wait as it asks, up to `retries` times."""
        if max_in_flight < 1:
            raise OptionError(f"max_in_flight must be at least 1; got {max_in_flight}")
        self._headers = protocol.key_header(api_key)
        try:
            self._url = httpx.URL((url if "://" in url else f"http://{url}").rstrip("/") + "/")
        except httpx.InvalidURL as error:
            raise OptionError(f"expected a URL such as http://127.0.0.1:8000: {error}") from None
        headers = httpx.Headers(self._headers, encoding="latin-1")
        self._http: Http = self._http_type(base_url=self._url, headers=headers, timeout=timeout)
        self._timeout, self._retries, self.max_in_flight = timeout, retries, max_in_flight
        # An image with tiles fills much of a server's queue.
        self._max_with_tiles = max(1, max_in_flight // 8)

    def _seconds_until_retry(self, response: httpx.Response, retried: int) -> float | None:
        return protocol.seconds_until_retry(response, retried) if retried < self._retries else None


class Client(BaseClient[httpx.Client]):
    """Detect objects through a lookonce server.

    Threads may share one. Options are those of `Detector.detect`, and `model`.
    """

    _http_type = httpx.Client

    def detect(self, image: ImageLike, **options: object) -> Result:
        """Find the objects in one image."""
        return self.run(image, Query.parse(options))

    def detect_many(self, images: Iterable[ImageLike], **options: object) -> Iterator[Result]:
        """Yield each image's result in order, with up to `max_in_flight` requests at once."""
        run = partial(self.run, query=Query.parse(options))
        return in_order(run, each_image(images), self.max_in_flight)

    def stream(
        self, source: str | int | Path | Iterable[ImageLike], **options: object
    ) -> Iterator[StreamResult]:
        """As `Detector.stream`. An iterable's frames go over one WebSocket."""
        query = StreamQuery.parse(options)
        if isinstance(source, str | int | Path):
            return self._follow(source, query)
        return self._stream(each_image(source), protocol.stream_url(self._url, query))

    def run(self, image: ImageLike, query: Query) -> Result:
        """As `detect`, with options that have been checked."""
        image = read_if_open(image)
        content, parameters = protocol.encode(image), protocol.parameters(query)
        for retried in count():
            with self._tiled if query.tiles else nullcontext(), protocol.reaching(self._url):
                response = self._http.post("detect", content=content, params=parameters)
            if (wait := self._seconds_until_retry(response, retried)) is None:
                break
            time.sleep(wait)
        result = protocol.read_reply(Result, response)
        notebook.remember(result, image)
        return result

    def labels(self, model: str = "") -> tuple[str, ...]:
        """The class names of one of the server's models: by default, of its first."""
        with protocol.reaching(self._url):
            response = self._http.get("models", params={"model": model})
        return protocol.read_reply(protocol.Cards, response).models[0].labels

    @cached_property
    def _tiled(self) -> Semaphore:
        return Semaphore(self._max_with_tiles)

    def _follow(self, source: str | int | Path, query: StreamQuery) -> Iterator[StreamResult]:
        raise OptionError(NO_VIDEO)

    def _stream(self, frames: Iterable[ImageLike], url: str) -> Iterator[StreamResult]:
        with ExitStack() as stack:
            with protocol.reaching(self._url):
                opening = websockets.sync.client.connect(url, additional_headers=self._headers)
                socket = stack.enter_context(opening)
            for data in map(protocol.encode, frames):
                with protocol.reaching(self._url):
                    with suppress(websockets.ConnectionClosed):  # The reason is still to be read.
                        socket.send(data)
                    message = socket.recv(self._timeout)
                yield protocol.stream_result(message)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient[httpx.AsyncClient]):
    """`Client` for asyncio. However many calls are made, `max_in_flight` are sent at once."""

    _http_type = httpx.AsyncClient

    async def detect(self, image: ImageLike, **options: object) -> Result:
        return await self.run(image, Query.parse(options))

    async def detect_many(self, images: Images, **options: object) -> AsyncIterator[Result]:
        query, pending = Query.parse(options), deque[asyncio.Task[Result]]()
        failures: list[Exception] = []
        try:
            async for image in _until_failure(_each(images), failures):
                pending.append(asyncio.create_task(self.run(image, query)))
                if len(pending) > 2 * self.max_in_flight:
                    yield await pending.popleft()
            while pending:
                yield await pending.popleft()
            for failure in failures:
                raise failure
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    def stream(
        self, source: str | int | Path | Images, **options: object
    ) -> AsyncIterator[StreamResult]:
        query = StreamQuery.parse(options)
        if isinstance(source, str | int | Path):
            return self._follow(source, query)
        return self._stream(source, protocol.stream_url(self._url, query))

    async def run(self, image: ImageLike, query: Query) -> Result:
        image = read_if_open(image)
        async with self._tiled if query.tiles else self._places:
            content, parameters = await _encode(image), protocol.parameters(query)
            for retried in count():
                with protocol.reaching(self._url):
                    response = await self._http.post("detect", content=content, params=parameters)
                if (seconds := self._seconds_until_retry(response, retried)) is None:
                    break
                await asyncio.sleep(seconds)
        result = protocol.read_reply(Result, response)
        notebook.remember(result, image)
        return result

    async def labels(self, model: str = "") -> tuple[str, ...]:
        with protocol.reaching(self._url):
            response = await self._http.get("models", params={"model": model})
        return protocol.read_reply(protocol.Cards, response).models[0].labels

    @cached_property
    def _places(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.max_in_flight)

    @cached_property
    def _tiled(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self._max_with_tiles)

    async def _stream(self, frames: Images, url: str) -> AsyncIterator[StreamResult]:
        async with AsyncExitStack() as stack:
            with protocol.reaching(self._url):
                opening = websockets.connect(url, additional_headers=self._headers)
                socket = await stack.enter_async_context(opening)
            async for frame in _each(frames):
                data = await _encode(frame)
                with protocol.reaching(self._url):
                    with suppress(websockets.ConnectionClosed):
                        await socket.send(data)
                    message = await asyncio.wait_for(socket.recv(), self._timeout)
                yield protocol.stream_result(message)

    def _follow(self, source: str | int | Path, query: StreamQuery) -> AsyncIterator[StreamResult]:
        raise OptionError(NO_VIDEO)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _encode(image: ImageLike) -> bytes:
    return image if isinstance(image, bytes) else await asyncio.to_thread(protocol.encode, image)


async def _each(images: Images) -> AsyncIterator[ImageLike]:
    if isinstance(images, AsyncIterable):
        async for image in images:
            yield detached(image)
    else:
        for image in each_image(images):
            yield image


async def _until_failure(
    images: AsyncIterator[ImageLike], failures: list[Exception]
) -> AsyncIterator[ImageLike]:
    """Set an error aside, so that the images before it are still answered."""
    try:
        async for image in images:
            yield image
    except Exception as error:
        failures.append(error)
