"""What the store has kept: counts, events, and the alerts' pictures."""

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from lookonce_client.results import Event, EventType
from lookonce_models.errors import NotKeptError, OptionError, UnknownCameraError
from lookonce_server.events import counts, history
from lookonce_server.events.counts import By, Count, Periods
from lookonce_server.events.formats import as_csv, as_json
from lookonce_server.http.limiter import Share
from lookonce_server.http.pictures import NEVER_CACHED
from lookonce_server.http.schemas import KEYED, Counts, History, problems
from lookonce_server.routes.cameras import check_any_key
from lookonce_server.service import Service

MAX_ID, MAX_PAGE, MAX_CAMERAS = 2**63 - 1, 1000, 500
FIRST_YEAR, LAST_YEAR = 1970, 9000
# A URL's query turns the `+` of an offset into a space.
LOST_PLUS = re.compile(r"(?<=:\d\d) (?=\d\d:?\d\d$)|(?<=\.\d{3}) |(?<=\.\d{6}) ")

router = APIRouter(dependencies=[Depends(check_any_key)], responses=problems(401, 404, 422, 503))


def _restore_plus(text: object) -> object:
    return LOST_PLUS.sub("+", text) if isinstance(text, str) else text


def names_in(parameters: Sequence[str]) -> list[str]:
    return [name for each in parameters for name in each.split(",") if name]


Moment = Annotated[datetime, BeforeValidator(_restore_plus)]


class Selection(BaseModel, extra="forbid"):
    """A time is an ISO date, perhaps with a time of day and an offset, or seconds from 1970."""

    camera: list[str] = Field([], max_length=MAX_CAMERAS, description="Default: all.")
    start: Moment | None = Field(None, alias="from", description="A date, or a date and time.")
    end: Moment | None = Field(None, alias="to", description="The first moment that is left out.")
    tz: ZoneInfo | None = Field(None, description="Such as Europe/Berlin. Default: the server's.")
    api_key: str = Field("", description="For clients that cannot set a header.")

    @model_validator(mode="after")
    def _in_our_time(self) -> Self:
        if any(
            each and not FIRST_YEAR <= each.year <= LAST_YEAR for each in (self.start, self.end)
        ):
            raise ValueError(f"`from` and `to` lie in the years {FIRST_YEAR} to {LAST_YEAR}")
        return self

    @property
    def cameras(self) -> list[str]:
        return names_in(self.camera)

    def zone(self, service: Service) -> ZoneInfo:
        return self.tz or service.cameras.settings.local_zone

    def period(self, zone: ZoneInfo, usual_start: float) -> tuple[float, float]:
        start = _seconds(self.start, zone) if self.start else usual_start
        end = _seconds(self.end, zone) if self.end else math.inf
        if end <= start:
            raise OptionError("`to` is the first moment left out, so it must come after `from`")
        return start, end


class CountsQuery(Selection):
    by: By = "hour"


class HistoryQuery(Selection):
    type: list[EventType] = Field([], description="Default: all.")
    before: int | None = Field(None, ge=0, le=MAX_ID, description="Only ids below this.")
    limit: int = Field(100, ge=1, le=MAX_PAGE)


@router.get("/counts", response_model=Counts, openapi_extra=KEYED)
async def get_counts(request: Request, query: Annotated[CountsQuery, Query()]) -> Response:
    """What went in and out of each zone and line, by label. Default: today, by the hour."""
    service = Service.of(request)
    write = partial(as_json, by=query.by, zone=query.zone(service))
    return Response(await _report(service, query, write), media_type="application/json")


@router.get(
    "/counts.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
    openapi_extra=KEYED,
)
async def get_counts_as_csv(request: Request, query: Annotated[CountsQuery, Query()]) -> Response:
    """The same rows, for a spreadsheet."""
    headers = {"Content-Disposition": 'attachment; filename="counts.csv"'}
    return Response(await _report(Service.of(request), query, as_csv), 200, headers, "text/csv")


@router.get("/events/history", openapi_extra=KEYED)
async def get_history(request: Request, query: Annotated[HistoryQuery, Query()]) -> History:
    """Stored events, newest first."""
    service = Service.of(request)
    period = query.period(query.zone(service), -math.inf)
    log = service.cameras.events
    found: list[Event] = []
    with Share(service.reports) as place:
        place.hold(1)
        await check_cameras(service, query.cameras)
        if log.is_open:
            wanted = query.cameras, query.type, period, query.before, query.limit + 1
            found = await log.query(history.newest_events, *wanted)
    page = found[: query.limit]
    return History(events=page, next=page[-1].id if len(found) > len(page) else None)


@router.get(
    "/events/{id}/picture.jpg",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
    openapi_extra=KEYED,
)
async def get_picture(
    request: Request, event_id: Annotated[int, Path(alias="id", ge=0, le=MAX_ID)]
) -> Response:
    """The frame that raised an alert."""
    if not (jpeg := await Service.of(request).cameras.events.picture(event_id)):
        raise NotKeptError(f"event {event_id} is no alert, or its picture has expired")
    return Response(jpeg, media_type="image/jpeg", headers=NEVER_CACHED)


async def _report(
    service: Service, query: CountsQuery, write: Callable[[Iterable[Count]], bytes]
) -> bytes:
    cameras, names, zone = service.cameras, query.cameras, query.zone(service)
    # The day that `to` ends, or else today.
    last = _seconds(query.end, zone) - 1e-3 if query.end else time.time()
    midnight = datetime.fromtimestamp(last, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    start, end = query.period(zone, midnight.replace(fold=0).timestamp())
    with Share(service.reports) as place:
        place.hold(1)
        async with service.report_turn:
            await check_cameras(service, names)
            if not cameras.events.is_open:
                return write([])
            now = time.time()
            await cameras.events.catch_up()
            watchers = [each for each in cameras.watchers if not names or each.name in names]
            present = [place for each in watchers for place in each.places]
            periods = Periods(query.by, zone, start, min(end, now))
            return await cameras.events.query(
                lambda database: write(counts.count(database, periods, names, present, now))
            )


async def check_cameras(service: Service, names: Sequence[str]) -> None:
    """A camera that has been removed still has its history."""
    unknown = set(names) - {each.name for each in service.cameras.watchers}
    if unknown and service.cameras.events.is_open:
        unknown -= await service.cameras.events.query(history.known_cameras)
    if unknown:
        raise UnknownCameraError(f"no camera {min(unknown)[:50]!r}")


def _seconds(moment: datetime, zone: ZoneInfo) -> float:
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
