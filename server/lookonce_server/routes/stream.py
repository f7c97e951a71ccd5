"""WS /stream: frames in, detections out, and the newest frame wins."""

import asyncio

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from pydantic import TypeAdapter, ValidationError
from starlette.types import Message

from lookonce_client.options import StreamQuery
from lookonce_models.errors import LookonceError, OptionError, UnavailableError, explain
from lookonce_server.http.access import check_key
from lookonce_server.http.errors import OUTCOME, STATUSES
from lookonce_server.http.limiter import Share
from lookonce_server.http.requests import parse_query
from lookonce_server.inference.stream import Stream
from lookonce_server.service import Service

CHANGES = TypeAdapter(dict[str, object])
MAX_TEXT_LENGTH = 65_536

router = APIRouter()


@router.websocket("/stream")
async def stream(socket: WebSocket) -> None:
    """Answer a client's frames until it leaves."""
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
            frames = Stream(
                service.registry, service.metrics, memory, service.settings.max_frame_bytes
            )
            frames.change(dict(query))
            await _exchange(socket, frames)
    except LookonceError as error:
        busy = isinstance(error, UnavailableError)
        socket.scope[OUTCOME] = STATUSES[type(error)], str(error)
        await socket.send_json(_problem(error))
        await socket.close(
            status.WS_1013_TRY_AGAIN_LATER if busy else status.WS_1008_POLICY_VIOLATION
        )


async def _exchange(socket: WebSocket, frames: Stream) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(_send_answers(socket, frames))
            # A variable here would keep the last message alive while the stream is idle.
            while await _take(await socket.receive(), socket, frames):
                pass
            answering.cancel()
    except* WebSocketDisconnect:
        pass


async def _take(message: Message, socket: WebSocket, frames: Stream) -> bool:
    """Return whether more may come."""
    if (data := message.get("bytes")) is not None:
        frames.add(data)
    elif (text := message.get("text")) is not None:
        try:
            frames.change(_options_in(text))
        except LookonceError as error:
            await socket.send_json(_problem(error))
    return bool(message["type"] == "websocket.receive")


async def _send_answers(socket: WebSocket, frames: Stream) -> None:
    while True:
        number, answer = await frames.next_answer()
        if isinstance(answer, LookonceError):
            await socket.send_json({"frame": number} | _problem(answer))
        else:
            await socket.send_text(answer.model_dump_json())


def _options_in(text: str) -> dict[str, object]:
    if len(text) > MAX_TEXT_LENGTH:
        raise OptionError("a text message holds settings; send images as binary messages")
    try:
        return CHANGES.validate_json(text)
    except ValidationError as error:
        raise OptionError(f"expected a JSON object of settings: {explain(error)}") from None


def _problem(error: LookonceError) -> dict[str, object]:
    return {"detail": str(error), "status": STATUSES[type(error)]}
