"""Call a lookonce server from asyncio."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import AsyncExitStack, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

import httpx
import websockets

from lookonce_client import notebook, protocol
from lookonce_client.client import NO_VIDEO, BaseClient
from lookonce_client.errors import OptionError
from lookonce_client.images import ImageLike, detached, each_image, read_if_open
from lookonce_client.options import Query, StreamQuery
from lookonce_client.results import Result, StreamResult

Images = Iterable[ImageLike] | AsyncIterable[ImageLike]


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

    @cached_property
    def _places(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.max_in_flight)

    @cached_property
    def _tiled(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self._most_with_tiles)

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
