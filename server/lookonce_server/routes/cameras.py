"""The cameras' counts, pictures and events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from PIL import Image

from lookonce_models.errors import UnavailableError
from lookonce_models.findings import Findings
from lookonce_models.video.reading import Frame
from lookonce_server.cameras.events import Receiver
from lookonce_server.cameras.watcher import Watcher
from lookonce_server.http.access import check_key
from lookonce_server.http.limiter import Share
from lookonce_server.http.pictures import jpeg_reply
from lookonce_server.http.schemas import KEYED, CameraList, CameraState, Shapes, problems
from lookonce_server.service import Service


async def _check_key(request: Request) -> None:
    """A browser can set no header for an `<img>` or an `EventSource`."""
    in_query = request.query_params.get("api_key", "").encode()
    check_key(request, Service.of(request).settings, also=in_query)


router = APIRouter(dependencies=[Depends(_check_key)], responses=problems(401))


@router.get("/cameras", openapi_extra=KEYED)
async def list_cameras(request: Request) -> CameraList:
    """Each camera's state and counts."""
    return CameraList(cameras=[_state_of(each) for each in Service.of(request).cameras.watchers])


@router.get(
    "/cameras/{name}/snapshot.jpg",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}, **problems(404, 422, 503)},
    openapi_extra=KEYED,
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


async def _subscribe(
    request: Request,
    after: Annotated[
        int | None, Query(description="First repeat the kept events after this id.")
    ] = None,
    last_event_id: Annotated[int | None, Header()] = None,
) -> AsyncIterator[Receiver]:
    """As a dependency, it can still refuse a client with a status."""
    service = Service.of(request)
    events, since = service.cameras.events, after if last_event_id is None else last_event_id
    with Share(service.streams) as place:
        place.hold(1)
        receiver = events.subscribe("sse", since)
        try:
            yield receiver
        finally:
            events.unsubscribe(receiver)


@router.get(
    "/events", response_class=EventSourceResponse, responses=problems(422, 503), openapi_extra=KEYED
)
async def stream_events(
    request: Request, receiver: Annotated[Receiver, Depends(_subscribe)]
) -> AsyncIterator[ServerSentEvent]:
    """The cameras' events, as server-sent events."""
    yield ServerSentEvent(comment="connected")  # Some clients wait for the body's first bytes.
    while not Service.of(request).cameras.is_stopping:
        with suppress(TimeoutError):
            event = await asyncio.wait_for(receiver.waiting.get(), 1)
            yield ServerSentEvent(data=event, id=str(event.id))


def _state_of(watcher: Watcher) -> CameraState:
    frame, findings, settings = watcher.frame, watcher.scene.findings, watcher.settings
    result = findings.result() if findings else None
    return CameraState(
        name=watcher.name,
        up=watcher.is_up,
        detail=None if watcher.is_up else watcher.fault,
        slow=watcher.scene.pace.is_slow,
        fps=round(watcher.scene.pace.fps, 2),
        totals=watcher.scene.totals,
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
