"""Load over WebSockets: each client is one camera."""

import asyncio
from collections import deque
from itertools import cycle, islice
from time import perf_counter
from urllib.parse import SplitResult

from pydantic_core import from_json
from websockets import ClientConnection, CloseCode, WebSocketException, connect

from lookonce_loadtest.plan import Plan, due_times
from lookonce_loadtest.reports import Recorder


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
