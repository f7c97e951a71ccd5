"""WS /stream: frames in, detections out, and the newest frame wins."""

import asyncio
import json
import weakref
from dataclasses import dataclass

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from pydantic import TypeAdapter, ValidationError
from starlette.types import Message

from lookonce_models.api.results import Result
from lookonce_models.detector import Detector
from lookonce_models.errors import (
    LookonceError,
    OptionError,
    UnavailableError,
    drop_traceback,
    explain,
)
from lookonce_models.postprocess.tracking import Tracker
from lookonce_server.http.auth import check_key
from lookonce_server.http.errors import OUTCOME, STATUSES
from lookonce_server.http.limiter import Share
from lookonce_server.http.schemas import StreamQuery, StreamResult, parse_query
from lookonce_server.service import Service, check_size

CHANGES = TypeAdapter(dict[str, object])
LONGEST_TEXT = 65_536

router = APIRouter()


@router.websocket("/stream")
async def stream(socket: WebSocket) -> None:
    service = Service.of(socket)
    check_key(socket, service.settings, also=socket.query_params.get("api_key", "").encode())
    # A browser shows a page nothing of a refused handshake, so other faults are told inside.
    await socket.accept()
    try:
        query = parse_query(StreamQuery, socket.scope["query_string"])
        with (
            Share(service.streams) as place,
            Share(service.stream_bytes) as memory,
            service.metrics.streams.track_inprogress(),
        ):
            place.hold(1)
            await Stream(socket, service, query, memory).run()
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

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else 0


class Stream:
    """Holds two frames at most: the one being answered, and the newest since."""

    def __init__(
        self, socket: WebSocket, service: Service, query: StreamQuery, memory: Share
    ) -> None:
        self._socket, self._service, self._memory = socket, service, memory
        self._tracker: Tracker | None = None
        self._tracked_by: weakref.ref[Detector] | None = None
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
        # A variable here would keep the last message alive while the stream is idle.
        while await self._take(await self._socket.receive()):
            pass

    async def _take(self, message: Message) -> bool:
        """Return whether more may come."""
        if message["type"] != "websocket.receive":
            return False
        if (data := message.get("bytes")) is not None:
            self._keep(data)
            return True
        try:
            self._change(message["text"])
        except LookonceError as error:
            await self._socket.send_json(_problem(error))
        return True

    def _keep(self, data: bytes) -> None:
        if self._newest.full():
            self._release(self._newest.get_nowait())
            self._dropped += 1
            self._service.metrics.dropped.inc()
        self._newest.put_nowait(Received(self._received, self._admit(data), self._query))
        self._received += 1

    def _admit(self, data: bytes) -> bytes | LookonceError:
        """A refusal is told in its turn."""
        try:
            check_size(len(data), self._service.settings.max_frame_bytes)
            self._memory.hold(self._memory.held + len(data))
        except LookonceError as error:
            drop_traceback(error)
            return error
        return data

    def _release(self, frame: Received) -> None:
        self._memory.hold(self._memory.held - frame.size)

    def _change(self, text: str) -> None:
        if len(text) > LONGEST_TEXT:
            raise OptionError("a text message holds settings; send images as binary messages")
        try:
            changes = CHANGES.validate_json(text)
        except ValidationError as error:
            raise OptionError(f"expected a JSON object of settings: {explain(error)}") from None
        self._adopt(StreamQuery.parse(dict(self._query) | changes))

    def _adopt(self, query: StreamQuery) -> None:
        self._service.registry.choose(query)
        if query.track and not self._tracker:
            self._tracker = Tracker()
        self._query = query

    async def _answer_frames(self) -> None:
        while True:
            await self._socket.send_text(await self._answer(await self._newest.get()))

    async def _answer(self, frame: Received) -> str:
        try:
            if isinstance(data := frame.data, LookonceError):
                raise data
            batcher = self._service.registry.choose(frame.query)
            result = await batcher.submit(lambda: data, frame.query, is_live=True)
        except LookonceError as error:
            drop_traceback(error)
            self._service.metrics.bad_frames.inc()
            return json.dumps({"frame": frame.number} | _problem(error))
        finally:
            self._release(frame)
        if self._tracker and frame.query.track:
            await self._track(self._tracker, result, batcher.detector)
        reply = StreamResult(**dict(result), frame=frame.number, dropped=self._dropped)
        return reply.model_dump_json()

    async def _track(self, tracker: Tracker, result: Result, detector: Detector) -> None:
        # Another model's class ids mean other things.
        if not self._tracked_by or self._tracked_by() is not detector:
            self._tracked_by = weakref.ref(detector)
            tracker.reset()
        await asyncio.to_thread(tracker.follow, result)


def _problem(error: LookonceError) -> dict[str, object]:
    return {"detail": str(error), "status": STATUSES[type(error)]}
