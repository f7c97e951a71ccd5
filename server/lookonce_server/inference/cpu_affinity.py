"""Keep each busy thread on a core of its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class CpuAffinity:
    """Linux tends to wake a thread that waited for the GIL on its waker's core, leaving one idle.

    A process shares one set among its models. It has none if it may run on more cores than its
    share, as under a quota or beside other workers: it cannot know which are free.
    """

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self._allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
        self._free = list(self._allowed) if len(self._allowed) == cores else []

    @contextmanager
    def pin(self) -> Iterator[bool]:
        """Confine the calling thread to one core, and say whether one was free."""
        try:
            core = self._free.pop()
        except IndexError:
            yield False
            return
        try:
            _confine({core})
            yield True
        finally:
            self.unpin()
            self._free.append(core)

    def unpin(self) -> None:
        """Let the calling thread use every core. A new one inherits the core of its starter."""
        _confine(self._allowed)


def _confine(cores: set[int]) -> None:
    with suppress(AttributeError, OSError):  # The container's cores may have changed.
        os.sched_setaffinity(0, cores)
