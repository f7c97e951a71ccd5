"""Run the application on uvicorn."""

import gc
import logging
import socket
import sys
from collections.abc import Callable
from functools import partial

import uvicorn
from fastapi import FastAPI

from lookonce_models.errors import LookonceError
from lookonce_server import listeners, workers
from lookonce_server.app import create_app
from lookonce_server.logs import log_as_json
from lookonce_server.settings import Settings

log = logging.getLogger("lookonce")


def serve(settings: Settings) -> None:
    log_as_json()
    shares = workers.divide(settings)
    listen = partial(listeners.listen, settings.host, settings.port)
    if len(shares) == 1:
        _run(listen, settings)
        return
    with listen() as listener:
        workers.supervise(partial(_work, listeners.share(listener)), shares)


def _work(listen: Callable[[], socket.socket], settings: Settings) -> None:
    log_as_json()
    try:
        _run(listen, settings)
    except LookonceError as error:
        log.error("%s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        pass


def _run(listen: Callable[[], socket.socket], settings: Settings) -> None:
    """A process takes connections only once it is warm."""
    gc.freeze()  # Going through the imported modules would make each full collection a stall.
    server = uvicorn.Server(configure(create_app(settings), settings))
    listener = listen()
    log.info("Serving on %s", listeners.url_of(listener))
    server.run([listener])


def configure(app: FastAPI, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=listeners.BACKLOG,
        # Longer than a load balancer's usual minute, so that it is the one to close.
        timeout_keep_alive=75,
        # A client that reads nothing must not hold up a shutdown for ever.
        timeout_graceful_shutdown=25,
        # A frame somewhat over its limit gets an error reply; a far larger one ends the stream.
        ws_max_size=2 * settings.max_frame_bytes,
        # Images are compressed already.
        ws_per_message_deflate=False,
    )
