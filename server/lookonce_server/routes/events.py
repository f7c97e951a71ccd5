"""The cameras' events as they happen."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from lookonce_client.results import Event, EventType
from lookonce_server.cameras.cameras import Cameras
from lookonce_server.events.settings import Filter
from lookonce_server.http.limiter import Share
from lookonce_server.http.schemas import KEYED, problems
from lookonce_server.routes.cameras import check_any_key
from lookonce_server.routes.reports import MAX_CAMERAS, check_cameras, names_in
from lookonce_server.service import Service

MILLISECONDS_TO_RETRY = 1000
SECONDS_BETWEEN_CHECKS = 1.0
# A client is given a newer id after this many events that it does not want, to resume from.
MAX_UNTOLD = 1000

router = APIRouter(dependencies=[Depends(check_any_key)], responses=problems(401))


# As dependencies, these two can still refuse a client with a status.


async def _subscribe(
    request: Request,
    after: Annotated[
        int | None, Query(description="First repeat the kept events after this id.")
    ] = None,
    last_event_id: Annotated[int | None, Header()] = None,
) -> AsyncIterator[int]:
    service = Service.of(request)
    events, since = service.cameras.events, after if last_event_id is None else last_event_id
    with Share(service.event_streams) as place:
        place.hold(1)
        yield events.last_id if since is None else min(max(since, 0), events.last_id)


async def _filter(
    request: Request,
    camera: Annotated[tuple[str, ...], Query(max_length=MAX_CAMERAS)] = (),
    types: Annotated[tuple[EventType, ...], Query(alias="type")] = (),
) -> Filter:
    await check_cameras(Service.of(request), names := names_in(camera))
    return Filter(cameras=tuple(names), types=types)


@router.get(
    "/events",
    response_class=EventSourceResponse,
    responses=problems(404, 422, 503),
    openapi_extra=KEYED,
)
async def stream_events(
    request: Request,
    after: Annotated[int, Depends(_subscribe)],
    wanted: Annotated[Filter, Depends(_filter)],
) -> AsyncIterator[ServerSentEvent]:
    """The events of these cameras and types, by default all, as server-sent events."""
    cameras, told = Service.of(request).cameras, after
    yield ServerSentEvent(comment="connected", id=str(after), retry=MILLISECONDS_TO_RETRY)
    while events := await _next_events(cameras, after):
        for event in filter(wanted.passes, events):
            told = event.id or told
            yield ServerSentEvent(raw_data=event.model_dump_json(), id=str(told))
        if (after := events[-1].id or after) - told >= MAX_UNTOLD:
            yield ServerSentEvent(id=str(told := after))


async def _next_events(cameras: Cameras, after: int) -> list[Event]:
    """There are none once the server stops, and the client has had them all."""
    reading = asyncio.create_task(cameras.events.read(after))
    try:
        while True:
            was_stopping = cameras.is_stopping
            if was_stopping and after >= cameras.events.last_id:
                return []
            await asyncio.wait([reading], timeout=SECONDS_BETWEEN_CHECKS)
            if reading.done():
                return reading.result()
            if was_stopping:  # Ids leap at a start, so there may be no event up to the last id.
                return []
    finally:
        reading.cancel()
