"""Call a lookonce server."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import Generic, Self, TypeVar

import httpx
import websockets
import websockets.sync.client

from lookonce_models.api import protocol
from lookonce_models.api.images import ImageLike
from lookonce_models.api.results import Result, StreamResult
from lookonce_models.errors import OptionError

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _Base(Generic[Http]):
    _http_type: type[Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float = 30.0,
        retries: int = 5,
    ) -> None:
        """Use the server at `url`. If it is busy, wait as it asks, up to `retries` times."""
        authorization = f"Bearer {api_key}".encode()
        # WebSocket headers are text with one character for each byte.
        self._headers = {"Authorization": authorization.decode("latin-1")} if api_key else {}
        try:
            self._url = httpx.URL((url if "://" in url else f"http://{url}").rstrip("/") + "/")
        except httpx.InvalidURL as error:
            raise OptionError(f"expected a URL such as http://127.0.0.1:8000: {error}") from None
        headers = httpx.Headers(self._headers, encoding="latin-1")
        self._http: Http = self._http_type(base_url=self._url, headers=headers, timeout=timeout)
        self._timeout, self._retries = timeout, retries


class Client(_Base[httpx.Client]):
    """Detect objects through a lookonce server.

    Threads may share one. Options are those of `Detector.detect`, and `model`.
    """

    _http_type = httpx.Client

    def detect(self, image: ImageLike, **options: object) -> Result:
        content, query = protocol.encode(image), protocol.parameters(options)
        for retries_left in range(self._retries, -1, -1):
            with protocol.reaching(self._url):
                response = self._http.post("detect", content=content, params=query)
            if not retries_left or (wait := protocol.seconds_until_retry(response)) is None:
                break
            time.sleep(wait)
        return Result.model_validate_json(protocol.checked(response))

    def stream(self, frames: Iterable[ImageLike], **options: object) -> Iterator[StreamResult]:
        """Yield each frame's result in turn, over one WebSocket. `track=True` adds track ids."""
        url = protocol.stream_url(self._url, frames, options)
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


class AsyncClient(_Base[httpx.AsyncClient]):
    """`Client` for asyncio."""

    _http_type = httpx.AsyncClient

    async def detect(self, image: ImageLike, **options: object) -> Result:
        content, query = await _encode(image), protocol.parameters(options)
        for retries_left in range(self._retries, -1, -1):
            with protocol.reaching(self._url):
                response = await self._http.post("detect", content=content, params=query)
            if not retries_left or (wait := protocol.seconds_until_retry(response)) is None:
                break
            await asyncio.sleep(wait)
        return Result.model_validate_json(protocol.checked(response))

    async def stream(
        self, frames: Iterable[ImageLike] | AsyncIterable[ImageLike], **options: object
    ) -> AsyncIterator[StreamResult]:
        url = protocol.stream_url(self._url, frames, options)
        async with AsyncExitStack() as stack:
            with protocol.reaching(self._url):
                opening = websockets.connect(url, additional_headers=self._headers)
                socket = await stack.enter_async_context(opening)
            async for frame in frames if isinstance(frames, AsyncIterable) else _each(frames):
                data = await _encode(frame)
                with protocol.reaching(self._url):
                    with suppress(websockets.ConnectionClosed):
                        await socket.send(data)
                    message = await asyncio.wait_for(socket.recv(), self._timeout)
                yield protocol.stream_result(message)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _encode(image: ImageLike) -> bytes:
    return image if isinstance(image, bytes) else await asyncio.to_thread(protocol.encode, image)


async def _each(frames: Iterable[ImageLike]) -> AsyncIterator[ImageLike]:
    for frame in frames:
        yield frame
