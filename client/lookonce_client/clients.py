"""Call a lookonce server, from threads or from asyncio."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from threading import Semaphore
from typing import Any, Literal, Self, overload

import httpx
import websockets
import websockets.sync.client

from lookonce_client import protocol
from lookonce_client.attempts import Attempt, begin, begin_each, outcomes, results
from lookonce_client.errors import LookonceError, OptionError
from lookonce_client.images import ImageLike, read_if_open
from lookonce_client.options import Query, StreamQuery, check_fps
from lookonce_client.parallel import in_order
from lookonce_client.results import Result, StreamResult

NO_VIDEO = (
    "lookonce_client reads no videos or cameras; give it an iterable of frames, "
    "or install the whole of lookonce and import the client from `lookonce`"
)

Images = Iterable[ImageLike] | AsyncIterable[ImageLike]


class BaseClient(ABC):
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
        self._timeout, self._retries, self.max_in_flight = timeout, retries, max_in_flight
        # An image with tiles fills much of a server's queue.
        self._max_with_tiles = max(1, max_in_flight // 8)
        headers = httpx.Headers(self._headers, encoding="latin-1")
        self._set_up(base_url=self._url, headers=headers, timeout=timeout)

    @abstractmethod
    def _set_up(self, **for_httpx: Any) -> None: ...

    def _seconds_until_retry(self, response: httpx.Response, retried: int) -> float | None:
        return protocol.seconds_until_retry(response, retried) if retried < self._retries else None


class Client(BaseClient):
    """Detect objects through a lookonce server.

    Threads may share one. Options are those of `Detector.detect`, and `model`.
    """

    def _set_up(self, **for_httpx: Any) -> None:
        self._http, self._tiled = httpx.Client(**for_httpx), Semaphore(self._max_with_tiles)

    def detect(self, image: ImageLike, **options: object) -> Result:
        """Find the objects in one image."""
        run = partial(self.run, query=Query.parse(options))
        return begin(image, read_if_open).then(run).result()

    @overload
    def detect_many(
        self,
        images: Iterable[ImageLike],
        *,
        return_exceptions: Literal[False] = False,
        **options: object,
    ) -> Iterator[Result]: ...

    @overload
    def detect_many(
        self, images: Iterable[ImageLike], *, return_exceptions: bool, **options: object
    ) -> Iterator[Result | LookonceError]: ...

    def detect_many(
        self, images: Iterable[ImageLike], *, return_exceptions: bool = False, **options: object
    ) -> Iterator[Result | LookonceError]:
        """As `Detector.detect_many`, with up to `max_in_flight` requests at once."""
        run = partial(self.run, query=Query.parse(options))
        attempts = in_order(lambda each: each.then(run), begin_each(images), self.max_in_flight)
        return outcomes(attempts, return_exceptions)

    def stream(
        self,
        source: str | int | Path | Iterable[ImageLike],
        *,
        fps: float | None = None,
        **options: object,
    ) -> Iterator[StreamResult]:
        """As `Detector.stream`. An iterable's frames go over one WebSocket."""
        query = StreamQuery.parse(options)
        check_fps(fps, source)
        if isinstance(source, str | int | Path):
            return self._follow(source, query, fps)
        return self._stream(begin_each(source), protocol.stream_url(self._url, query))

    def run(self, image: ImageLike, query: Query) -> Result:
        """As `detect`, with options that have been checked. The result keeps no image."""
        content, parameters = protocol.encode(image), protocol.parameters(query)
        for retried in count():
            with self._tiled if query.tiles else nullcontext(), protocol.reaching(self._url):
                response = self._http.post("detect", content=content, params=parameters)
            if (wait := self._seconds_until_retry(response, retried)) is None:
                break
            time.sleep(wait)
        return protocol.read_reply(Result, response)

    def card(self, model: str = "") -> protocol.Card:
        """What the server says of one of its models: by default, of its first."""
        with protocol.reaching(self._url):
            response = self._http.get("models", params={"model": model})
        return protocol.read_reply(protocol.Cards, response).models[0]

    def labels(self, model: str = "") -> tuple[str, ...]:
        """That model's class names."""
        return self.card(model).labels

    def _follow(
        self, source: str | int | Path, query: StreamQuery, fps: float | None
    ) -> Iterator[StreamResult]:
        raise OptionError(NO_VIDEO)

    def _stream(self, frames: Iterable[Attempt[ImageLike]], url: str) -> Iterator[StreamResult]:
        def ask(frame: ImageLike) -> StreamResult:
            data = protocol.encode(frame)
            with protocol.reaching(self._url):
                with suppress(websockets.ConnectionClosed):  # The reason is still to be read.
                    socket.send(data)
                message = socket.recv(self._timeout)
            return protocol.stream_result(message)

        with ExitStack() as stack:
            with protocol.reaching(self._url):
                opening = websockets.sync.client.connect(url, additional_headers=self._headers)
                socket = stack.enter_context(opening)
            yield from results(each.then(ask) for each in frames)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class Session:
    """What an `AsyncClient` cannot share between event loops."""

    http: httpx.AsyncClient
    places: asyncio.Semaphore
    tiled: asyncio.Semaphore
    closer: AsyncGenerator[None, None]


class AsyncClient(BaseClient):
    """`Client` for asyncio. However many calls are made, `max_in_flight` are sent at once."""

    def _set_up(self, **for_httpx: Any) -> None:
        # Loading the certificates is slow, so it is done once, and not in a loop.
        self._new_http = partial(httpx.AsyncClient, verify=httpx.create_ssl_context(), **for_httpx)
        self._sessions: dict[asyncio.AbstractEventLoop, Session] = {}

    async def detect(self, image: ImageLike, **options: object) -> Result:
        run = partial(self.run, query=Query.parse(options))
        return (await begin(image, read_if_open).then_await(run)).result()

    @overload
    def detect_many(
        self, images: Images, *, return_exceptions: Literal[False] = False, **options: object
    ) -> AsyncIterator[Result]: ...

    @overload
    def detect_many(
        self, images: Images, *, return_exceptions: bool, **options: object
    ) -> AsyncIterator[Result | LookonceError]: ...

    async def detect_many(
        self, images: Images, *, return_exceptions: bool = False, **options: object
    ) -> AsyncIterator[Result | LookonceError]:
        run = partial(self.run, query=Query.parse(options))
        pending, failures = deque[asyncio.Task[Attempt[Result]]](), list[Exception]()
        try:
            async for attempt in _until_failure(_begin_each(images), failures):
                pending.append(asyncio.create_task(attempt.then_await(run)))
                if len(pending) > 2 * self.max_in_flight:
                    with (await pending.popleft()).outcome(return_exceptions) as outcome:
                        yield outcome
            while pending:
                with (await pending.popleft()).outcome(return_exceptions) as outcome:
                    yield outcome
            for failure in failures:
                raise failure
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    def stream(
        self, source: str | int | Path | Images, *, fps: float | None = None, **options: object
    ) -> AsyncIterator[StreamResult]:
        query = StreamQuery.parse(options)
        check_fps(fps, source)
        if isinstance(source, str | int | Path):
            return self._follow(source, query, fps)
        return self._stream(source, protocol.stream_url(self._url, query))

    async def run(self, image: ImageLike, query: Query) -> Result:
        session = await self._session()
        async with session.tiled if query.tiles else nullcontext(), session.places:
            content, parameters = await _encode(image), protocol.parameters(query)
            for retried in count():
                with protocol.reaching(self._url):
                    response = await session.http.post("detect", content=content, params=parameters)
                if (seconds := self._seconds_until_retry(response, retried)) is None:
                    break
                await asyncio.sleep(seconds)
        return protocol.read_reply(Result, response)

    async def card(self, model: str = "") -> protocol.Card:
        session = await self._session()
        async with session.places:
            with protocol.reaching(self._url):
                response = await session.http.get("models", params={"model": model})
        return protocol.read_reply(protocol.Cards, response).models[0]

    async def labels(self, model: str = "") -> tuple[str, ...]:
        return (await self.card(model)).labels

    async def _session(self) -> Session:
        if (session := self._sessions.get(loop := asyncio.get_running_loop())) is None:
            http, limits = self._new_http(), (self.max_in_flight, self._max_with_tiles)
            places, tiled = map(asyncio.Semaphore, limits)
            session = self._sessions[loop] = Session(http, places, tiled, _closer(http))
            for ended in [each for each in list(self._sessions) if each.is_closed()]:
                self._sessions.pop(ended, None)
            await anext(session.closer)
        return session

    async def _stream(self, frames: Images, url: str) -> AsyncIterator[StreamResult]:
        async def ask(frame: ImageLike) -> StreamResult:
            data = await _encode(frame)
            with protocol.reaching(self._url):
                with suppress(websockets.ConnectionClosed):
                    await socket.send(data)
                message = await asyncio.wait_for(socket.recv(), self._timeout)
            return protocol.stream_result(message)

        async with AsyncExitStack() as stack:
            with protocol.reaching(self._url):
                opening = websockets.connect(url, additional_headers=self._headers)
                socket = await stack.enter_async_context(opening)
            async for attempt in _begin_each(frames):
                with (await attempt.then_await(ask)).delivering() as result:
                    yield result

    def _follow(
        self, source: str | int | Path, query: StreamQuery, fps: float | None
    ) -> AsyncIterator[StreamResult]:
        raise OptionError(NO_VIDEO)

    async def close(self) -> None:
        await (await self._session()).closer.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _closer(http: httpx.AsyncClient) -> AsyncGenerator[None, None]:
    """`asyncio.run` closes its loop's generators, the last chance to close its connections."""
    try:
        yield
    finally:
        await http.aclose()


async def _encode(image: ImageLike) -> bytes:
    return image if isinstance(image, bytes) else await asyncio.to_thread(protocol.encode, image)


async def _begin_each(images: Images) -> AsyncIterator[Attempt[ImageLike]]:
    if isinstance(images, AsyncIterable):
        indices = count()
        async for image in images:
            yield begin(image, index=next(indices))
    else:
        for attempt in begin_each(images):
            yield attempt


async def _until_failure(
    attempts: AsyncIterator[Attempt[ImageLike]], failures: list[Exception]
) -> AsyncIterator[Attempt[ImageLike]]:
    """Set an error aside, so that the images before it are still answered."""
    try:
        async for attempt in attempts:
            yield attempt
    except Exception as error:
        failures.append(error)
