"""The cameras' events as they happen."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from lookonce_server.http.limiter import Share
from lookonce_server.http.schemas import KEYED, problems
from lookonce_server.routes.cameras import check_any_key
from lookonce_server.service import Service

router = APIRouter(dependencies=[Depends(check_any_key)], responses=problems(401))


async def _subscribe(
    request: Request,
    after: Annotated[
        int | None, Query(description="First repeat the kept events after this id.")
    ] = None,
    last_event_id: Annotated[int | None, Header()] = None,
) -> AsyncIterator[int]:
    """As a dependency, it can still refuse a client with a status."""
    service = Service.of(request)
    events, since = service.cameras.events, after if last_event_id is None else last_event_id
    with Share(service.streams) as place:
        place.hold(1)
        yield events.last_id if since is None else min(max(since, 0), events.last_id)


@router.get(
    "/events", response_class=EventSourceResponse, responses=problems(422, 503), openapi_extra=KEYED
)
async def stream_events(
    request: Request, after: Annotated[int, Depends(_subscribe)]
) -> AsyncIterator[ServerSentEvent]:
    """The cameras' events, as server-sent events."""
    cameras = Service.of(request).cameras
    yield ServerSentEvent(comment="connected")  # Some clients wait for the body's first bytes.
    while not cameras.is_stopping:
        with suppress(TimeoutError):
            for event in await asyncio.wait_for(cameras.events.read(after), 1):
                after = event.id or after
                yield ServerSentEvent(data=event, id=str(event.id))
