"""uvicorn's WebSocket protocol, with bounds on what one client may cost in time and memory."""

import asyncio
from collections import deque
from time import monotonic, thread_time
from typing import Any

from starlette.status import WS_1013_TRY_AGAIN_LATER
from typing_extensions import override
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from lookonce_models.errors import UnavailableError
from lookonce_server.http.connections import ReadDeadline, warn_of_closing
from lookonce_server.http.limiter import Limiter, Share

# A stream is read no faster than these allow, after a burst of a second's worth.
MESSAGES_A_SECOND, SHARE_OF_EVENT_LOOP, BURST_SECONDS = 1000, 0.1, 1.0
# One read can hold 40,000 tiny messages, so it is parsed in pieces.
PIECE = 16 * 1024


class StreamProtocol(WebSocketsSansIOProtocol):
    """Paces a stream, and counts a message that is still arriving against `stream_bytes`."""

    def __init__(self, stream_bytes: Limiter, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._stream_bytes, self._unfinished = stream_bytes, Share(stream_bytes)
        self._pieces: deque[bytes] = deque()
        self._next_turn = 0.0
        self._pause: asyncio.TimerHandle | None = None

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._read_deadline = ReadDeadline(self.transport)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._read_deadline.cancel()
        self._forget_input()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes) -> None:
        self._pieces.extend(data[start : start + PIECE] for start in range(0, len(data), PIECE))
        if self._pause:  # uvicorn resumes reading whenever the application has caught up.
            self.transport.pause_reading()
        else:
            self._parse()

    @override
    async def receive(self) -> Any:
        message = await super().receive()
        if self._pause and not self.transport.is_closing():
            self.transport.pause_reading()
        return message

    @override
    def handle_bytes(self, event: Frame) -> None:
        super().handle_bytes(event)
        event.data = b""  # The parser keeps its last frame until the next one is whole.

    @override
    def handle_text(self, event: Frame) -> None:
        super().handle_text(event)
        event.data = b""

    @override
    def handle_cont(self, event: Frame) -> None:
        super().handle_cont(event)
        event.data = b""

    @override
    def send_receive_event_to_app(self) -> None:
        self._unfinished.hold(0)
        self._next_turn += 1 / MESSAGES_A_SECOND
        super().send_receive_event_to_app()

    def _parse(self) -> None:
        now, began = monotonic(), thread_time()
        self._next_turn = max(self._next_turn, now - BURST_SECONDS)
        while self._pieces and self._next_turn <= now and not self.transport.is_closing():
            piece = self._pieces.popleft()
            super().data_received(piece)
            self._count_unfinished(len(piece))
            began, before = thread_time(), began
            self._next_turn += (began - before) / SHARE_OF_EVENT_LOOP
        if self._pieces and not self.transport.is_closing():
            self.transport.pause_reading()
            self._pause = self.loop.call_later(self._next_turn - now, self._resume)

    def _resume(self) -> None:
        self._pause = None
        self._parse()
        if not (self._pause or self.read_paused or self.transport.is_closing()):
            self.transport.resume_reading()

    def _count_unfinished(self, added: int) -> None:
        # Summing a message's fragments anew would take quadratic time.
        held = self._unfinished.held + added if self.frames else len(self.conn.reader.buffer)
        try:
            self._unfinished.hold(held, self._on_evict)
        except UnavailableError:
            self._on_evict()

    def _on_evict(self) -> None:
        warn_of_closing("whose unfinished message passed the limit on bytes")
        self._forget_input()
        if not self.transport.is_closing():
            self.conn.fail(WS_1013_TRY_AGAIN_LATER, str(self._stream_bytes.refusal()))
            self.transport.write(b"".join(self.conn.data_to_send()))
            self.close_sent = True
            self.transport.close()

    def _forget_input(self) -> None:
        """The protocol is in a reference cycle, so its buffers would long outlive it."""
        if self._pause:
            self._pause.cancel()
        self._unfinished.hold(0)
        self._pieces.clear()
        self.frames.clear()
        self.conn.reader.discard()
