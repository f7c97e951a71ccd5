"""Run the application on uvicorn."""

import logging
import socket
import sys
from functools import partial

import uvicorn
from fastapi import FastAPI

from lookonce_models.errors import LookonceError, OptionError
from lookonce_server import workers
from lookonce_server.app import create_app
from lookonce_server.logs import log_as_json
from lookonce_server.settings import Settings

BACKLOG = 2048

log = logging.getLogger("lookonce")


def serve(settings: Settings) -> None:
    log_as_json()
    shares = workers.divide(settings)
    if len(shares) == 1:
        uvicorn.Server(configure(create_app(settings), settings)).run([_listen(settings)])
    else:
        workers.supervise(partial(_work, _listen(settings)), shares)


def _work(listener: socket.socket, settings: Settings) -> None:
    """A worker accepts connections only once it is warm; until then they wait."""
    log_as_json()
    try:
        uvicorn.Server(configure(create_app(settings), settings)).run([listener])
    except LookonceError as error:
        log.error("%s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        pass


def configure(app: FastAPI, settings: Settings) -> uvicorn.Config:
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
