"""Run the application on uvicorn."""

import logging
import os
import socket
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from lookonce_models.errors import ModelError, OptionError
from lookonce_server import workers
from lookonce_server.app import create_app
from lookonce_server.logs import log_as_json
from lookonce_server.metrics import SHARED_FOLDER
from lookonce_server.settings import Settings

BACKLOG = 2048

log = logging.getLogger("lookonce")


def serve(settings: Settings) -> None:
    log_as_json()
    shares = workers.divide(settings)
    if len(shares) == 1:
        uvicorn.Server(_config(create_app(settings), settings)).run([_listen(settings)])
        return
    with tempfile.TemporaryDirectory(prefix="lookonce-") as folder:
        os.environ[SHARED_FOLDER] = folder
        config = _config(partial(workers.start, shares, Path(folder)), settings)
        config.factory, config.workers = True, len(shares)
        supervisor = Multiprocess(config, [_listen(settings)])
        supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise ModelError("a worker could not start; its log line above gives the cause")


def _config(app: Callable[..., Any], settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        # Longer than a load balancer's usual minute, so that it is the one to close.
        timeout_keep_alive=75,
        # A client that reads nothing must not hold up a shutdown for ever.
        timeout_graceful_shutdown=25,
        # A worker answers nothing while ORT builds an engine.
        timeout_worker_healthcheck=600,
        # A frame somewhat over its limit gets an error reply; a far larger one ends the stream.
        ws_max_size=2 * settings.max_frame_bytes,
        # Images are compressed already.
        ws_per_message_deflate=False,
    )


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise OptionError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    log.info("Serving on http://%s:%d", shown, listener.getsockname()[1])
    return listener
