"""Send a load test's images, over HTTP or as streams."""

import asyncio
import base64
import sys
from collections import deque
from dataclasses import replace
from itertools import cycle, islice
from time import perf_counter
from urllib.parse import SplitResult, urlsplit

import httptools
from pydantic_core import from_json, to_json
from tqdm import tqdm
from websockets import ClientConnection, CloseCode, WebSocketException, connect

from lookonce_loadtest.plan import Plan, due_times
from lookonce_loadtest.reports import Recorder, Summary
from lookonce_models.errors import OptionError, UnavailableError

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

BOUNDARY = "lookonce-7f3a9c1e5b2d4068"
# At a fixed rate, later requests wait for a socket, and that wait counts in their latency.
MAX_CONNECTIONS = 512


def run_load(plan: Plan) -> Summary:
    """Send the plan's load, and sum up the answers.

    A URL without a path gets lookonce's own for the plan. A `ws://` URL is always a stream.
    """
    url = urlsplit(plan.url if "://" in plan.url else f"http://{plan.url}")
    if url.scheme not in ("http", "https", "ws", "wss") or not url.hostname:
        raise OptionError(f"expected a URL such as http://127.0.0.1:8000; got {plan.url}")
    plan = replace(plan, stream=plan.stream or url.scheme.startswith("ws"))
    if plan.stream and plan.body != "raw":
        raise OptionError(f"a stream's frames are always raw; got the body {plan.body}")
    path = url.path.rstrip("/") or _usual_path(plan)
    return run(_drive(plan, url._replace(scheme=url.scheme.replace("ws", "http"), path=path)))


def _usual_path(plan: Plan) -> str:
    if plan.stream:
        return "/stream"
    return "/v2/models/default/infer" if plan.body == "v2" else "/detect"


async def _drive(plan: Plan, url: SplitResult) -> Summary:
    try:
        (await asyncio.wait_for(Connection.open(url), plan.timeout)).close()
    except (OSError, ValueError) as error:
        raise UnavailableError(f"cannot reach {url.netloc}: {str(error) or 'timed out'}") from None

    recorder = Recorder(plan)
    progress = asyncio.create_task(_show_progress(recorder))
    if plan.stream:
        url = url._replace(scheme=url.scheme.replace("http", "ws"))
        await asyncio.gather(
            *(StreamLoad(plan, url, recorder, each).run() for each in range(plan.clients))
        )
    else:
        await RestLoad(plan, url, recorder).run()
    progress.cancel()
    return recorder.summary()


async def _show_progress(recorder: Recorder) -> None:
    layout = "{bar} {n:.0f}/{total:.0f} s{postfix}"
    with tqdm(
        total=recorder.closes - recorder.began, bar_format=layout, leave=False, disable=None
    ) as bar:
        while True:
            await asyncio.sleep(0.5)
            now = min(perf_counter(), recorder.closes)
            bar.n = now - recorder.began
            rate = recorder.in_time / (now - recorder.opens) if now > recorder.opens else None
            bar.set_postfix_str("warming up" if rate is None else f"{rate:.0f} images/s")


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
        self._sockets = asyncio.Semaphore(max(MAX_CONNECTIONS, plan.clients))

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


class StreamLoad:
    def __init__(self, plan: Plan, url: SplitResult, recorder: Recorder, number: int) -> None:
        self._plan, self._url, self._recorder, self._number = plan, url, recorder, number
        self._images = islice(cycle(plan.images), number, None)
        # The number and due time of each frame that is neither answered nor dropped yet.
        self._waiting: deque[tuple[int, float]] = deque()
        self._sent = 0
        self._opened: ClientConnection | None = None
        self._complaint: str | None = None
        self._caught_up = asyncio.Event()

    async def run(self) -> None:
        plan = self._plan
        try:
            async with (
                asyncio.timeout(plan.warm_up + plan.seconds + plan.timeout),
                connect(
                    self._url.geturl(),
                    additional_headers=plan.headers,
                    compression=None,
                    proxy=None,
                ) as socket,
                asyncio.TaskGroup() as tasks,
            ):
                self._opened = socket
                listening = tasks.create_task(self._listen(socket))
                await self._send_frames(socket)
                listening.cancel()
        except* (OSError, WebSocketException) as errors:
            if self._opened and self._opened.close_code == CloseCode.TRY_AGAIN_LATER:
                self._recorder.refused(always=True)
            else:
                self._recorder.failed(self._complaint or str(errors.exceptions[0]) or "timed out")

    async def _send_frames(self, socket: ClientConnection) -> None:
        plan, recorder = self._plan, self._recorder
        if plan.rate:
            first = recorder.began + self._number / plan.rate
            async for due in due_times(first, recorder.closes, plan.rate / plan.clients):
                await self._send(socket, due)
            if self._waiting:
                await self._caught_up.wait()
            return
        while (now := perf_counter()) < recorder.closes:
            await self._send(socket, now)
            await self._caught_up.wait()

    async def _send(self, socket: ClientConnection, due: float) -> None:
        self._waiting.append((self._sent, due))
        self._sent += 1
        self._caught_up.clear()
        await socket.send(next(self._images))

    async def _listen(self, socket: ClientConnection) -> None:
        while True:
            reply = from_json(await socket.recv())
            if "frame" not in reply:
                self._complaint = reply.get("detail")  # The server closes the socket next.
                continue
            while self._waiting[0][0] < reply["frame"]:
                self._waiting.popleft()
                self._recorder.dropped()
            _, due = self._waiting.popleft()
            if "detail" in reply:
                self._recorder.failed(reply["detail"])
            else:
                self._recorder.answered(due, reply)
            if not self._waiting:
                self._caught_up.set()
