"""Assemble the FastAPI application."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from lookonce_server.http.access import SiteGuard
from lookonce_server.http.access_log import AccessLog
from lookonce_server.http.errors import ERRORS, ErrorReplies
from lookonce_server.process import logs
from lookonce_server.routes import (
    cameras,
    deepstack,
    detect,
    events,
    kserve,
    operations,
    page,
    reports,
    shapes,
    stream,
)
from lookonce_server.service import Service
from lookonce_server.settings import Settings

DESCRIPTION = """
Real-time object detection.

`WS /stream` takes the query of `/detect`. Each binary message is an image, and each text message
is JSON that changes the settings. A reply is that of `/detect`, plus `frame`, `dropped` and `time`.
When images come faster than answers, the newest wins.
"""


def create_app(settings: Settings, names: Sequence[str] = ()) -> FastAPI:
    """Load and warm the models, and return an application that is ready to answer.

    `names` are what other workers call the models, whatever their cards now say.
    """
    service = Service(settings, names)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        tasks = service.start_background_tasks()
        await service.configuration.follow()  # This worker may replace one that followed changes.
        await service.cameras.start()
        yield
        for task in tasks:
            task.cancel()
        await service.cameras.stop()
        logs.flush()

    app: FastAPI = FastAPIOffline(  # Its `/docs` loads nothing from other hosts.
        title="lookonce",
        version=version("lookonce"),
        description=DESCRIPTION,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,  # `ErrorReplies` does it, with no host that a proxy would hide.
        # `AccessLog` counts and logs requests already.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.service = service
    for module in (
        detect,
        stream,
        cameras,
        shapes,
        events,
        reports,
        deepstack,
        kserve,
        operations,
        page,
    ):
        app.include_router(module.router)
    replies = ErrorReplies()
    for error in ERRORS:
        app.add_exception_handler(error, replies.reply)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["GET", "POST", "PUT"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Request-ID"],
        )
    app.add_middleware(SiteGuard, settings=settings, replies=replies)
    app.add_middleware(AccessLog, metrics=service.metrics, logs_requests=settings.access_log)
    app.openapi()["components"]["securitySchemes"] = {
        "apiKey": {"type": "http", "scheme": "bearer"}
    }
    return app
