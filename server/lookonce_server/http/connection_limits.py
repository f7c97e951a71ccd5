"""The limits that HTTP and WebSocket connections share: their number, and the time to read."""

import asyncio
import logging
from contextlib import suppress
from functools import cache
from time import monotonic

MOST_CONNECTIONS = 10_000
# For models, metrics' files and the event loop, which accepts a burst before we see any of it.
SPARE_DESCRIPTORS = 128
SECONDS_TO_READ, SECONDS_BETWEEN_CHECKS, SECONDS_BETWEEN_WARNINGS = 10.0, 1.0, 10.0

log = logging.getLogger("lookonce")
_last_warnings: dict[str, float] = {}


def warn_of_closing(cause: str) -> None:
    """Log why connections are being closed, but not for each one of a flood."""
    if monotonic() >= _last_warnings.get(cause, float("-inf")) + SECONDS_BETWEEN_WARNINGS:
        _last_warnings[cause] = monotonic()
        log.warning("Closing connections %s", cause)


@cache
def most_connections() -> int:
    """Raise the process's limit on open files as far as it may go, and keep within it."""
    with suppress(ImportError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MOST_CONNECTIONS + SPARE_DESCRIPTORS
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
                soft = allowed
        if 0 <= soft < wanted:
            return max(soft - SPARE_DESCRIPTORS, soft // 2)
    return MOST_CONNECTIONS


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
