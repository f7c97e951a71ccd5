"""Decide what each of a batcher's threads does next: decode a picture, run a batch, or rest."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from time import perf_counter

from lookonce_models import sessions
from lookonce_models.engine import Engine
from lookonce_models.frames import Frame
from lookonce_models.options import Options
from lookonce_models.results import Result
from lookonce_models.stopwatch import Stopwatch

# A batch stops growing once its first picture has waited this long for others to be decoded.
SECONDS_TO_GATHER = 0.05


@dataclass(slots=True)
class Job:
    # Returns the image file. It runs on a thread, so that unpacking a body blocks no one.
    read: Callable[[], bytes]
    options: Options
    future: asyncio.Future[Result]
    stopwatch: Stopwatch = field(default_factory=Stopwatch)


Batch = list[tuple[Job, Frame]]


class Backlog:
    """No thread idles while there is work, so a lone picture never waits.

    With more to decode, a batch is gathered first. That pays even where the network gains nothing:
    decoding evicts the interpreter from the caches, and a batch pays for its return only once.
    """

    def __init__(self, cores: int, engine: Engine) -> None:
        self._cores, self._engine = cores, engine
        self._awake = self._running = 0
        self._undecoded: deque[Job] = deque()
        self._decoded: deque[tuple[Job, Frame]] = deque()
        self._gather_until = 0.0
        self._lock = Lock()

    def add(self, job: Job) -> None:
        self._undecoded.append(job)

    def add_decoded(self, job: Job, frame: Frame) -> None:
        if not self._decoded:
            self._gather_until = perf_counter() + SECONDS_TO_GATHER
        self._decoded.append((job, frame))

    def claim_thread(self) -> bool:
        """Whether another thread would help. If so, the caller must start one on `next_task`."""
        with self._lock:
            if wanted := self._spare_decoders() > 0:
                self._awake += 1
            return wanted

    def next_task(self, unanswered: int) -> Job | Batch | None:
        """A batch must be followed by `end_batch`. None sends the thread to rest."""
        # A burst is shared out: one long batch would leave the other cores idle.
        share = -(-unanswered // self._engine.concurrency)
        size = min(max(share, 1), self._engine.max_batch)
        with self._lock:
            if self._can_run(size):
                self._running += 1
                return [self._decoded.popleft() for _ in range(min(size, len(self._decoded)))]
            # The caller is among the awake already, so it needs no spare place.
            if self._undecoded and self._spare_decoders() >= 0:
                return self._undecoded.popleft()
            self._awake -= 1
            return None

    def end_batch(self) -> None:
        with self._lock:
            self._running -= 1

    def _can_run(self, size: int) -> bool:
        if not self._decoded or self._running == self._engine.concurrency:
            return False
        is_full = len(self._decoded) >= size
        return is_full or not self._undecoded or perf_counter() > self._gather_until

    def _spare_decoders(self) -> int:
        """A thread for each free core, and always one, so that a bad image gets a quick error."""
        taken = self._running if self._engine.provider == sessions.CPU else 0
        return max(1, self._cores - taken) - (self._awake - self._running)
