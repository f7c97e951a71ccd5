"""Run the application on uvicorn."""

import gc
import json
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

from lookonce_models.errors import LookonceError, OptionError
from lookonce_models.loading.downloads import download
from lookonce_server.app import create_app
from lookonce_server.http.connections import SECONDS_IDLE, HttpProtocol, most_connections
from lookonce_server.http.stream_connections import StreamProtocol
from lookonce_server.process import listeners, logs, workers
from lookonce_server.process.supervisor import Names, Supervisor
from lookonce_server.process.workers import try_gpus
from lookonce_server.service import Service
from lookonce_server.settings import Settings

# Carries the port and the models' names over a restart of a lone worker.
RESTART = "LOOKONCE_RESTART"

Listen = Callable[[], socket.socket]

log = logging.getLogger("lookonce")


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for replies to end, which those of `/events` must be told to do."""
        app: Any = self.config.app
        app.state.service.cameras.is_stopping = True
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    logs.log_as_json(settings.log_level)
    if settings.all_cameras:
        if (settings.workers or 1) > 1:
            raise OptionError("a server with cameras is one process; leave out --workers")
        settings = settings.model_copy(update={"workers": 1})
    for model in settings.models:
        download(model.source)  # Once, and not in every worker.
    trials = try_gpus(settings)
    shares = workers.divide(settings, trials)
    # Only a new process gets a new CUDA context, so on a GPU even one worker has a supervisor.
    if len(shares) == 1 and not trials:
        _serve_alone(shares[0])
        return
    with listeners.listen(settings.host, settings.port) as listener:
        log.info("Workers to start: %d", len(shares))
        Supervisor(partial(_work, listeners.share(listener)), shares).run()


def _serve_alone(settings: Settings) -> None:
    """With no supervisor to replace it, the process runs its own command anew."""
    port, names = json.loads(os.environ.pop(RESTART, "null")) or (settings.port, ())
    app = _warm_app(settings, names)
    service: Service = app.state.service
    listener = listeners.listen(settings.host, port)

    def restart() -> None:
        state = json.dumps([listener.getsockname()[1], service.registry.names])
        os.execve(sys.executable, sys.orig_argv, os.environ | {RESTART: state})

    _run(app, listener, settings, restart)


def _work(
    listen: Listen, settings: Settings, names: Names, report: Callable[[Names], None]
) -> None:
    logs.log_as_json(settings.log_level)
    try:
        app = _warm_app(settings, names)
        service: Service = app.state.service
        listener = listen()
        report(service.registry.names)
        _run(app, listener, settings, restart=None)
    except LookonceError as error:
        log.error("%s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        pass
    finally:
        logs.flush()


def _warm_app(settings: Settings, names: Names) -> FastAPI:
    """A process takes connections only once it is warm."""
    gc.freeze()  # Going through the imported modules would make each full collection a stall.
    return create_app(settings, names)


def _run(
    app: FastAPI, listener: socket.socket, settings: Settings, restart: Callable[[], None] | None
) -> None:
    """No way out of here is an ordinary exit, which would wait for a thread that hangs."""
    server = Server(configure(app, settings))

    def replace_worker() -> None:
        if restart and not server.should_exit:
            restart()
        os._exit(1)

    app.state.service.replace_worker = replace_worker
    # uvicorn raises its signal again once it has stopped, and that then ends the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    log.info("Serving on %s", listeners.url_of(listener))
    server.run([listener])


def configure(app: FastAPI, settings: Settings) -> uvicorn.Config:
    most_connections()
    return uvicorn.Config(
        app,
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
