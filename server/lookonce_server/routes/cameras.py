"""The cameras' counts, pictures and events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from PIL import Image

from lookonce_models.errors import UnavailableError
from lookonce_models.findings import Findings
from lookonce_models.video.reading import Frame
from lookonce_server.cameras.watcher import Watcher
from lookonce_server.http.access import check_key
from lookonce_server.http.limiter import Share
from lookonce_server.http.pictures import NEVER_CACHED, jpeg_reply
from lookonce_server.http.schemas import CameraList, CameraState, Shapes, problems
from lookonce_server.service import Service

UNBUFFERED = NEVER_CACHED | {"X-Accel-Buffering": "no"}
# A proxy closes a reply that stays silent for long.
SECONDS_BETWEEN_COMMENTS = 15
KEYED: dict[str, Any] = {"openapi_extra": {"security": [{}, {"apiKey": []}]}}


async def _check_key(request: Request) -> None:
    """A browser can set no header for an `<img>` or an `EventSource`."""
    in_query = request.query_params.get("api_key", "").encode()
    check_key(request, Service.of(request).settings, also=in_query)


router = APIRouter(dependencies=[Depends(_check_key)], responses=problems(401))


@router.get("/cameras", **KEYED)
async def list_cameras(request: Request) -> CameraList:
    """Each camera's state and counts."""
    return CameraList(cameras=[_state_of(each) for each in Service.of(request).cameras.watchers])


@router.get(
    "/cameras/{name}/snapshot.jpg",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}, **problems(404, 422, 503)},
    **KEYED,
)
async def get_snapshot(
    request: Request,
    name: str,
    boxes: bool = True,
    size: Annotated[int | None, Query(ge=1, le=65_535, description="Its longest side.")] = None,
) -> Response:
    """The newest frame that was looked at."""
    service = Service.of(request)
    watcher = service.cameras.find(name)
    if not watcher.frame:
        raise UnavailableError(f"camera {name} is down: {watcher.fault or 'it is connecting'}")
    draw = partial(_picture, watcher.frame, watcher.scene.findings if boxes else None)
    return await jpeg_reply(draw, size, service.pictures)


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}, **problems(422, 503)},
    **KEYED,
)
async def stream_events(
    request: Request,
    after: Annotated[
        int | None, Query(description="First repeat the kept events after this id.")
    ] = None,
    last_event_id: Annotated[int | None, Header()] = None,
) -> Response:
    """The cameras' events, as server-sent events."""
    service = Service.of(request)
    service.streams.check()
    messages = _messages(service, after if last_event_id is None else last_event_id)
    return StreamingResponse(messages, media_type="text/event-stream", headers=UNBUFFERED)


async def _messages(service: Service, after: int | None) -> AsyncIterator[str]:
    cameras = service.cameras
    receiver = cameras.events.subscribe("sse", after)
    try:
        with suppress(UnavailableError), Share(service.streams) as place:
            place.hold(1)
            silence = SECONDS_BETWEEN_COMMENTS
            while not cameras.is_stopping:
                if silence >= SECONDS_BETWEEN_COMMENTS:
                    silence = 0
                    yield ":\n\n"
                try:
                    event = await asyncio.wait_for(receiver.waiting.get(), 1)
                except TimeoutError:
                    silence += 1
                else:
                    yield f"id: {event.id}\ndata: {event.model_dump_json()}\n\n"
    finally:
        cameras.events.unsubscribe(receiver)


def _state_of(watcher: Watcher) -> CameraState:
    frame, findings, settings = watcher.frame, watcher.scene.findings, watcher.settings
    result = findings.result() if findings else None
    return CameraState(
        name=watcher.name,
        up=watcher.is_up,
        detail=None if watcher.is_up else watcher.fault,
        frames=watcher.frames,
        inferences=watcher.inferences,
        zones=watcher.scene.zones,
        lines=watcher.scene.lines,
        time=round(frame.time, 3) if frame else None,
        image=result.image if result else None,
        detections=result.detections if result else [],
        events=list(watcher.latest_events),
        options=settings.for_images,
        shapes=Shapes(zones=settings.zones, lines=settings.lines),
    )


def _picture(frame: Frame, findings: Findings | None) -> Image.Image:
    return findings.result().draw(frame.pixels()) if findings else Image.fromarray(frame.pixels())
