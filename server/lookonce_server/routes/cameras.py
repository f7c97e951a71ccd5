"""The cameras' states and pictures."""

from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from lookonce_models.errors import UnavailableError
from lookonce_server.http.access import check_key, may_configure
from lookonce_server.http.pictures import jpeg_reply
from lookonce_server.http.schemas import KEYED, CameraList, CameraState, Shapes, problems
from lookonce_server.service import Service

if TYPE_CHECKING:
    from lookonce_server.cameras.watcher import Watcher


async def check_any_key(request: Request) -> None:
    """A browser can set no header for an `<img>`, a download or an `EventSource`."""
    in_query = request.query_params.get("api_key", "").encode()
    check_key(request, Service.of(request).settings, also=in_query)


router = APIRouter(dependencies=[Depends(check_any_key)], responses=problems(401))


@router.get("/cameras", openapi_extra=KEYED)
async def list_cameras(request: Request) -> CameraList:
    """Each camera's state and counts."""
    cameras = Service.of(request).cameras
    return CameraList(
        cameras=[_state_of(each, request) for each in cameras.watchers],
        timezone=str(cameras.settings.local_zone),
        store_fault=cameras.events.fault,
        config_fault=Service.of(request).configuration.fault,
    )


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
    if not (draw := watcher.picture(boxes=boxes, longest=size)):
        raise UnavailableError(f"camera {name} is down: {watcher.fault or 'it is connecting'}")
    return await jpeg_reply(draw, service.pictures)


def _state_of(watcher: "Watcher", request: Request) -> CameraState:
    service = Service.of(request)
    events, can_write = service.cameras.events, service.configuration.can_write(watcher.name)
    frame, findings, settings = watcher.frame, watcher.scene.findings, watcher.settings
    result = findings.result() if findings else None
    return CameraState(
        name=watcher.name,
        up=watcher.is_up,
        detail=None if watcher.is_up else watcher.fault,
        slow=watcher.scene.pace.is_slow,
        fps=round(watcher.scene.pace.fps, 2),
        totals=watcher.totals,
        since=events.since(watcher.name),
        frames=watcher.frames,
        inferences=watcher.inferences,
        zones=watcher.zones,
        lines=watcher.lines,
        time=round(frame.time, 3) if frame else None,
        image=result.image if result else None,
        detections=result.detections if result else [],
        events=list(events.latest[watcher.name]),
        can_save=can_write and may_configure(request, service.settings),
        options=settings.for_images,
        shapes=Shapes(zones=settings.zones, lines=settings.lines),
    )
