"""Notice work on a thread that has stopped making progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident


class Watchdog:
    """Times the work that threads have under way.

    Time goes by in ticks, so that a process which was suspended finds nothing overdue.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout, self._now = timeout, 0.0
        self._running: dict[int, tuple[str, float, float]] = {}

    @contextmanager
    def watch(self, what: str, allowance: float = 1) -> Iterator[None]:
        """Time a block, which is overdue after `allowance` times the timeout."""
        self._running[get_ident()] = what, self._now, allowance * self._timeout
        try:
            yield
        finally:
            del self._running[get_ident()]

    def tick(self, seconds: float) -> None:
        self._now += seconds

    def stall(self, grace: float = 0) -> str | None:
        """Describe any work that is more than `grace` seconds overdue."""
        for what, began, seconds in list(self._running.values()):
            if self._now - began > seconds + grace:
                return f"{what} has run for over {seconds:g} s"
        return None
