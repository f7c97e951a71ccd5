"""uvicorn's HTTP protocol, with the bounds on headers, silence and connections that it lacks."""

import asyncio
import logging
from collections.abc import Sized
from contextlib import suppress
from functools import cache
from time import monotonic
from typing import Any

from typing_extensions import override
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_CONNECTIONS = 10_000
# For models, metrics' files and the event loop, which accepts a burst before we see any of it.
SPARE_DESCRIPTORS = 128
SECONDS_TO_READ, SECONDS_BETWEEN_CHECKS, SECONDS_BETWEEN_WARNINGS = 10.0, 1.0, 10.0
# Parsed, a tiny field takes twenty times its bytes.
MAX_HEADER_BYTES, MAX_FIELDS = 64 * 1024, 200
MAX_PIPELINED_REQUESTS = 1000
SECONDS_FOR_HEADERS = 10.0
# Longer than a load balancer's usual minute, so that it is the one to close.
SECONDS_IDLE = 75
TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"content-type: application/json\r\nconnection: close\r\n\r\n"
    b'{"detail":"the headers are too large: the limit is %d bytes, in %d fields"}'
    % (MAX_HEADER_BYTES, MAX_FIELDS)
)

log = logging.getLogger("lookonce")
_last_warnings: dict[str, float] = {}


def warn_of_closing(cause: str) -> None:
    """Log why connections are being closed, but not for each one of a flood."""
    if monotonic() >= _last_warnings.get(cause, float("-inf")) + SECONDS_BETWEEN_WARNINGS:
        _last_warnings[cause] = monotonic()
        log.warning("Closing connections %s", cause)


@cache
def max_connections() -> int:
    """Raise the process's limit on open files as far as it may go, and keep within it."""
    with suppress(ImportError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_CONNECTIONS + SPARE_DESCRIPTORS
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
                soft = allowed
        if 0 <= soft < wanted:
            return max(soft - SPARE_DESCRIPTORS, soft // 2)
    return MAX_CONNECTIONS


class ReadDeadline:
    """Cuts off a client that has stopped reading, for which even `close` would wait for ever."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._unsent, self._seconds = transport, 0, 0.0
        self._check_later()

    def cancel(self) -> None:
        self._timer.cancel()

    def _check_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(SECONDS_BETWEEN_CHECKS, self._check)

    def _check(self) -> None:
        unsent = self._transport.get_write_buffer_size()
        is_stuck = unsent >= self._unsent > 0
        self._unsent, self._seconds = unsent, (self._seconds + SECONDS_BETWEEN_CHECKS) * is_stuck
        if self._seconds < SECONDS_TO_READ:
            self._check_later()
        else:
            warn_of_closing(f"that read nothing for {SECONDS_TO_READ:g} s")
            self._transport.abort()


class PipelineFlow(FlowControl):
    """Reads no further while requests wait their turn. uvicorn would read on at each reply."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    @override
    def resume_reading(self) -> None:
        if not len(self._pipeline):
            super().resume_reading()


class HttpProtocol(HttpToolsProtocol):
    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = PipelineFlow(transport, self.pipeline)
        self._read_deadline = ReadDeadline(transport)
        # Bytes since the parser last gave a whole head or a part of a body.
        self._unparsed = 0
        self._started: RequestResponseCycle | None = None
        self._began, self._head_is_due = monotonic(), True
        self._timer = self.loop.call_later(SECONDS_FOR_HEADERS, self._check_deadlines)
        if len(self.connections) > max_connections():
            self._make_room()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timers()
        # uvicorn tells only the last of pipelined requests, and an earlier one would write on.
        if self._started and not self._started.response_complete:
            self._started.disconnected = True
            self._started.message_event.set()
        self.pipeline.clear()
        super().connection_lost(exc)

    @override
    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._started = cycle
        super()._start_asgi_task(cycle, app)

    @override
    def handle_websocket_upgrade(self) -> None:
        self._stop_timers()
        super().handle_websocket_upgrade()

    @override
    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEADER_BYTES or len(self.headers or ()) > MAX_FIELDS:
            self._refuse_head()
        elif len(self.pipeline) > MAX_PIPELINED_REQUESTS:
            self._cut_off(f"that sent {MAX_PIPELINED_REQUESTS:,} requests ahead of their replies")

    @override
    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._began, self._head_is_due = monotonic(), True

    @override
    def on_headers_complete(self) -> None:
        size = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
        if size > MAX_HEADER_BYTES or len(self.headers) > MAX_FIELDS:
            self._refuse_head()
            raise ValueError("the headers are too large")  # This stops the parser.
        self._unparsed, self._head_is_due = 0, False
        super().on_headers_complete()

    @override
    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    @override
    def on_response_complete(self) -> None:
        self._began = monotonic()
        super().on_response_complete()

    @override
    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    @property
    def _is_answering(self) -> bool:
        return bool(self.cycle and not self.cycle.response_complete)

    def _check_deadlines(self) -> None:
        """uvicorn's own timer for an idle connection stops at the first byte, for good."""
        allowed = SECONDS_FOR_HEADERS if self._head_is_due else SECONDS_IDLE
        left = allowed if self._is_answering else self._began + allowed - monotonic()
        if left > 0:
            wait = min(left, SECONDS_FOR_HEADERS)
            self._timer = self.loop.call_later(wait, self._check_deadlines)
        elif self._head_is_due:
            self._cut_off(f"that sent no whole request within {SECONDS_FOR_HEADERS:g} s")
        else:
            self.transport.close()

    def _make_room(self) -> None:
        """The connection that has waited longest for its client goes, which may be this one."""
        waiting = (
            each
            for each in self.connections
            if isinstance(each, HttpProtocol) and (not each._is_answering or each.cycle.more_body)
        )
        oldest = min(waiting, key=lambda each: each._began)
        self.connections.discard(oldest)
        oldest._cut_off(f"to stay within the limit of {max_connections():,}")

    def _refuse_head(self) -> None:
        if not self.transport.is_closing():
            warn_of_closing("whose headers are too large")
            self.transport.write(TOO_LARGE)
            self.transport.close()

    def _cut_off(self, cause: str) -> None:
        warn_of_closing(cause)
        self.transport.abort()

    def _stop_timers(self) -> None:
        self._timer.cancel()
        self._read_deadline.cancel()
