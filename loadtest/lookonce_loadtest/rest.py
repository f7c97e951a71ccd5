"""Load over HTTP."""

import asyncio
import base64
from itertools import cycle
from time import perf_counter
from urllib.parse import SplitResult

import httptools
from pydantic_core import from_json, to_json

from lookonce_loadtest.plan import Plan, due_times
from lookonce_loadtest.reports import Recorder

BOUNDARY = "lookonce-7f3a9c1e5b2d4068"
# At a fixed rate, later requests wait for a socket, and that wait counts in their latency.
MOST_CONNECTIONS = 512


class Connection(asyncio.Protocol):
    """Sends ready-made requests over one kept-alive socket, one at a time.

    On shared cores, a full-featured client would be what gets measured.
    """

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None

    @classmethod
    async def open(cls, url: SplitResult) -> "Connection":
        secure = url.scheme == "https"
        port = url.port or (443 if secure else 80)
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(cls, url.hostname or "", port, ssl=secure or None))[1]

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    async def exchange(self, request: bytes) -> tuple[int, bytes]:
        """Send a request, and return the status and body of the reply."""
        self._reply = asyncio.get_running_loop().create_future()
        self._transport.write(request)
        return await self._reply

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError("the server closed the connection"))

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self.close()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        body, self._chunks = b"".join(self._chunks), []
        if not self._parser.should_keep_alive():
            self.close()
        if self._reply and not self._reply.done():
            self._reply.set_result((self._parser.get_status_code(), body))


class RestLoad:
    def __init__(self, plan: Plan, url: SplitResult, recorder: Recorder) -> None:
        self._plan, self._url, self._recorder = plan, url, recorder
        self._requests = cycle([_request(plan, url, image) for image in plan.images])
        self._idle: list[Connection] = []
        self._sockets = asyncio.Semaphore(max(MOST_CONNECTIONS, plan.clients))

    async def run(self) -> None:
        plan, recorder = self._plan, self._recorder
        async with asyncio.TaskGroup() as tasks:
            if plan.rate:
                async for due in due_times(recorder.began, recorder.closes, plan.rate):
                    tasks.create_task(self._send(due))
            else:
                for _ in range(plan.clients):
                    tasks.create_task(self._keep_sending())
        for connection in self._idle:
            connection.close()

    async def _keep_sending(self) -> None:
        while (now := perf_counter()) < self._recorder.closes:
            await self._send(now)

    async def _send(self, due: float) -> None:
        try:
            async with asyncio.timeout(self._plan.timeout), self._sockets:
                status, body = await self._exchange()
            if status == 200:
                self._recorder.answered(due, from_json(body))
            elif status in (429, 503):
                self._recorder.refused()
            else:
                self._recorder.failed(f"{status} {body.decode(errors='replace')}")
        except (OSError, ValueError) as error:
            self._recorder.failed(str(error) or "timed out")
            await asyncio.sleep(0.05)  # A dead server fails at once, and would make this spin.

    async def _exchange(self) -> tuple[int, bytes]:
        while self._idle and not self._idle[-1].is_open:
            self._idle.pop()
        connection = self._idle.pop() if self._idle else await Connection.open(self._url)
        try:
            reply = await connection.exchange(next(self._requests))
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply


def _request(plan: Plan, url: SplitResult, image: bytes) -> bytes:
    headers: dict[str, object] = {"Host": url.netloc, **plan.headers}
    if plan.body == "v2":
        data = len(image).to_bytes(4, "little") + image
        tensor = {"name": "image", "datatype": "BYTES", "shape": [1]}
        header = to_json({"inputs": [tensor | {"parameters": {"binary_data_size": len(data)}}]})
        headers["Inference-Header-Content-Length"] = len(header)
        content_type, body = "application/octet-stream", header + data
    elif plan.body == "base64":
        content_type, body = "application/json", b'{"image": "%b"}' % base64.b64encode(image)
    elif plan.body == "multipart":
        content_type = f"multipart/form-data; boundary={BOUNDARY}"
        part = 'Content-Disposition: form-data; name="image"; filename="image"'
        body = (
            f"--{BOUNDARY}\r\n{part}\r\n\r\n".encode() + image + f"\r\n--{BOUNDARY}--\r\n".encode()
        )
    else:
        content_type, body = "application/octet-stream", image
    headers |= {"Content-Type": content_type, "Content-Length": len(body)}
    lines = [f"{name}: {value}" for name, value in headers.items()]
    target = url._replace(scheme="", netloc="", fragment="").geturl()
    return "\r\n".join([f"POST {target} HTTP/1.1", *lines, "", ""]).encode() + body
