"""Run the application on uvicorn."""

import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI
from typing_extensions import override

from lookonce_models.errors import LookonceError, OptionError
from lookonce_models.loading.downloads import download
from lookonce_server.app import create_app
from lookonce_server.http.connections import SECONDS_IDLE, HttpProtocol, max_connections
from lookonce_server.http.stream_connections import StreamProtocol
from lookonce_server.process import listeners, logs, workers
from lookonce_server.process.supervisor import Names, Supervisor
from lookonce_server.service import Service
from lookonce_server.settings import Settings

Listen = Callable[[], socket.socket]

log = logging.getLogger("lookonce")


class Server(uvicorn.Server):
    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for replies to end, which those of `/events` must be told to do."""
        app: Any = self.config.app
        await app.state.service.cameras.stop_watching()
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    logs.log_as_json(settings.log_level)
    if settings.all_cameras:
        if (settings.workers or 1) > 1:
            raise OptionError("a server with cameras is one process; leave out --workers")
        settings = settings.model_copy(update={"workers": 1})
    for model in settings.models:
        download(model.source)  # Once, and not in every worker.
    shares = workers.divide(settings, workers.try_gpus(settings))
    shares = [share.model_copy(update={"workers": len(shares)}) for share in shares]
    # Even one worker has a supervisor: only a new process ends a hung thread or a dead GPU context.
    with listeners.listen(settings.host, settings.port) as listener:
        log.info("Workers to start: %d", len(shares))
        Supervisor(partial(_work, listeners.share(listener)), shares).run()


def _work(
    listen: Listen, settings: Settings, names: Names, report: Callable[[Names], None]
) -> None:
    """Serve until a signal or `os._exit`. An ordinary exit would wait for a thread that hangs."""
    logs.log_as_json(settings.log_level)
    try:
        gc.freeze()  # Or each full collection would stall on the imported modules.
        app = create_app(settings, names)
        service: Service = app.state.service
        service.replace_worker = partial(os._exit, 1)
        listener = listen()  # A process takes connections only once it is warm.
        report(service.registry.names)
        # uvicorn raises its signal again once it has stopped, and that then ends the process.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        log.info("Serving on %s", listeners.url_of(listener))
        Server(configure(app, settings)).run([listener])
    except LookonceError as error:
        log.error("%s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        pass
    finally:
        logs.flush()


def configure(app: FastAPI, settings: Settings) -> uvicorn.Config:
    max_connections()
    # aiomqtt watches its socket with `add_reader`, which Windows' usual loop lacks.
    needs_selector = sys.platform == "win32" and settings.notify.mqtt
    return uvicorn.Config(
        app,
        loop="asyncio:SelectorEventLoop" if needs_selector else "auto",
        http=HttpProtocol,
        ws=partial(StreamProtocol, app.state.service.stream_bytes),  # type: ignore[arg-type]
        root_path=settings.root_path,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=listeners.BACKLOG,
        timeout_keep_alive=SECONDS_IDLE,
        # A client that reads nothing must not hold up a shutdown for ever.
        timeout_graceful_shutdown=25,
        # A frame somewhat over its limit gets an error reply; a far larger one ends the stream.
        ws_max_size=2 * settings.max_frame_bytes,
        # Images are compressed already.
        ws_per_message_deflate=False,
    )
