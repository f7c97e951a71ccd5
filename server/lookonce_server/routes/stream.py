"""WS /stream: frames in, detections out, and the newest frame wins."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from pydantic import TypeAdapter, ValidationError

from lookonce_models.errors import (
    LookonceError,
    OptionError,
    UnavailableError,
    drop_traceback,
    explain,
)
from lookonce_models.tracking import Tracker
from lookonce_server.access import check_key, check_origin
from lookonce_server.schemas import StreamQuery, StreamResult, parse_query
from lookonce_server.service import Service, check_size
from lookonce_server.statuses import OUTCOME, STATUSES

CHANGES = TypeAdapter(dict[str, object])
LONGEST_TEXT = 65_536

router = APIRouter()


@router.websocket("/stream")
async def stream(socket: WebSocket) -> None:
    service = Service.of(socket)
    check_origin(socket, service.settings)
    check_key(socket, service.settings, also=socket.query_params.get("api_key", "").encode())
    # A browser shows a page nothing of a refused handshake, so other faults are told inside.
    await socket.accept()
    try:
        query = parse_query(StreamQuery, socket.scope["query_string"])
        with (
            service.streams.account() as take_place,
            service.stream_bytes.account() as take_bytes,
            service.metrics.streams.track_inprogress(),
        ):
            take_place(1)
            await Stream(socket, service, query, take_bytes).run()
    except LookonceError as error:
        busy = isinstance(error, UnavailableError)
        socket.scope[OUTCOME] = STATUSES[type(error)], str(error)
        await socket.send_json(_problem(error))
        await socket.close(
            status.WS_1013_TRY_AGAIN_LATER if busy else status.WS_1008_POLICY_VIOLATION
        )


@dataclass(frozen=True, slots=True)
class Received:
    number: int
    data: bytes | LookonceError
    query: StreamQuery


class Stream:
    """Holds two frames at most: the one being answered, and the newest since."""

    def __init__(
        self,
        socket: WebSocket,
        service: Service,
        query: StreamQuery,
        take_bytes: Callable[[int], None],
    ) -> None:
        self._socket, self._service, self._take_bytes = socket, service, take_bytes
        self._largest = 0
        self._tracker: Tracker | None = None
        self._adopt(query)
        self._newest: asyncio.Queue[Received] = asyncio.Queue(1)
        self._received = self._dropped = 0

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                answering = tasks.create_task(self._answer_frames())
                await self._listen()
                answering.cancel()
        except* WebSocketDisconnect:
            pass

    async def _listen(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            if (data := message.get("bytes")) is not None:
                self._keep(data)
                continue
            try:
                self._change(message["text"])
            except LookonceError as error:
                await self._socket.send_json(_problem(error))

    def _keep(self, data: bytes) -> None:
        if self._newest.full():
            self._newest.get_nowait()
            self._dropped += 1
            self._service.metrics.dropped.inc()
        self._newest.put_nowait(Received(self._received, self._admit(data), self._query))
        self._received += 1

    def _admit(self, data: bytes) -> bytes | LookonceError:
        """A stream keeps room for two of its largest frames. A refusal is told in its turn."""
        try:
            check_size(len(data), self._service.settings.max_frame_bytes)
            self._take_bytes(2 * max(0, len(data) - self._largest))
        except LookonceError as error:
            drop_traceback(error)
            return error
        self._largest = max(self._largest, len(data))
        return data

    def _change(self, text: str) -> None:
        if len(text) > LONGEST_TEXT:
            raise OptionError("a text message holds settings; send images as binary messages")
        try:
            changes = CHANGES.validate_json(text)
        except ValidationError as error:
            raise OptionError(f"expected a JSON object of settings: {explain(error)}") from None
        self._adopt(StreamQuery.parse(dict(self._query) | changes))

    def _adopt(self, query: StreamQuery) -> None:
        self._service.catalogue.choose(query)
        if query.track and not self._tracker:
            self._tracker = Tracker()
        self._query = query

    async def _answer_frames(self) -> None:
        while True:
            await self._answer(await self._newest.get())

    async def _answer(self, frame: Received) -> None:
        try:
            if isinstance(data := frame.data, LookonceError):
                raise data
            batcher = self._service.catalogue.choose(frame.query)
            result = await batcher.submit(lambda: data, frame.query)
        except LookonceError as error:
            drop_traceback(error)
            self._service.metrics.bad_frames.inc()
            await self._socket.send_json({"frame": frame.number} | _problem(error))
            return
        if self._tracker and frame.query.track:
            self._tracker.follow(result)
        reply = StreamResult(**dict(result), frame=frame.number, dropped=self._dropped)
        await self._socket.send_text(reply.model_dump_json())


def _problem(error: LookonceError) -> dict[str, object]:
    return {"detail": str(error), "status": STATUSES[type(error)]}
