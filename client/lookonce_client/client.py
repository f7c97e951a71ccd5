"""Call a lookonce server."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext, suppress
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
from lookonce_client.images import ImageLike, each_image, read_if_open
from lookonce_client.options import Query, StreamQuery
from lookonce_client.parallel import in_order
from lookonce_client.results import Result, StreamResult

NO_VIDEO = (
    "lookonce_client reads no videos or cameras; give it an iterable of frames, "
    "or install the whole of lookonce and import the client from `lookonce`"
)

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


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
        self._most_with_tiles = max(1, max_in_flight // 8)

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
        return Semaphore(self._most_with_tiles)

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
