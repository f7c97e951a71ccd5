"""Keep each busy thread on a core of its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Seats:
    """Linux tends to wake a thread that waited for the GIL on its waker's core, leaving one idle.

    A process shares one set among its models. It has none if it may run on more cores than its
    share, as under a quota or beside other workers: it cannot know which are free.
    """

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self._allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
        self._free = list(self._allowed) if len(self._allowed) == cores else []

    @contextmanager
    def take(self) -> Iterator[bool]:
        """Seat the calling thread, and say whether a seat was free."""
        try:
            seat = self._free.pop()
        except IndexError:
            yield False
            return
        try:
            _confine({seat})
            yield True
        finally:
            self.stand()
            self._free.append(seat)

    def stand(self) -> None:
        """A new thread needs this too: it inherits the seat of the one that started it."""
        _confine(self._allowed)


def _confine(cores: set[int]) -> None:
    with suppress(AttributeError, OSError):  # The container's cores may have changed.
        os.sched_setaffinity(0, cores)
