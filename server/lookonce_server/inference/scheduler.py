"""Decide what each of a batcher's threads does next: decode an image, run a batch, or rest."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from time import perf_counter

from lookonce_client.images import ImageLike
from lookonce_models.backends.backend import Backend
from lookonce_models.findings import Findings
from lookonce_models.pipeline import Task

# A batch stops growing once its first image has waited this long for others to be decoded.
SECONDS_TO_GATHER = 0.05
# For this long after a frame, the next one is expected.
SECONDS_OF_STREAMING = 1.0


@dataclass(slots=True, eq=False, kw_only=True)
class Job(Task):
    """A pipeline's task that a client is waiting for."""

    # Returns the image. It runs on a thread, so that unpacking a body blocks no one.
    read: Callable[[], ImageLike]
    future: asyncio.Future[Findings]
    # A stream's frame, which loses its worth while it waits.
    is_frame: bool = False


Batch = list[Job]


@dataclass(slots=True, eq=False)
class Queue:
    undecoded: deque[Job] = field(default_factory=deque)
    decoded: deque[Job] = field(default_factory=deque)
    unanswered: int = 0
    gather_until: float = 0.0


class Scheduler:
    """Gives each free thread its next step.

    No thread idles while there is work, so a lone image never waits.

    With more to decode, a batch is gathered first. That pays even where the network gains nothing:
    decoding evicts the interpreter from the caches, and a batch pays for its return only once.

    Requests and live frames have a queue each, and take turns, so neither waits behind the other.
    """

    def __init__(self, cores: int, backend: Backend) -> None:
        self._cores, self._backend = cores, backend
        self._awake = self._running = 0
        self._requests, self._frames = Queue(), Queue()
        self._decode_order = [self._frames, self._requests]
        self._run_order = [self._frames, self._requests]
        self._streaming_until = 0.0
        self._lock = Lock()

    @property
    def unanswered(self) -> int:
        return self._requests.unanswered + self._frames.unanswered

    def add(self, job: Job) -> None:
        queue = self._queue_of(job)
        queue.unanswered += 1
        queue.undecoded.append(job)
        if job.is_frame:
            self._streaming_until = perf_counter() + SECONDS_OF_STREAMING

    def add_decoded(self, job: Job) -> None:
        queue = self._queue_of(job)
        if not queue.decoded:
            queue.gather_until = perf_counter() + SECONDS_TO_GATHER
        queue.decoded.append(job)

    def close(self, job: Job) -> None:
        """Stop counting a job that has been answered or cancelled."""
        self._queue_of(job).unanswered -= 1

    def claim_thread(self) -> bool:
        """Whether another thread would help. If so, the caller must start one on `next_step`."""
        with self._lock:
            if wanted := self._spare_decoders() > 0:
                self._awake += 1
            return wanted

    def next_step(self) -> Job | Batch | None:
        """A job to decode, a batch to run, or None.

        A batch must be followed by `end_batch`. None sends the thread to rest.
        """
        with self._lock:
            for queue in self._run_order:
                if size := self._batch_size(queue):
                    self._running += 1
                    _send_to_back(self._run_order, queue)
                    return _take(queue.decoded, size)
            # The calling thread is counted as awake already, so it may decode with none spare.
            for queue in self._decode_order if self._spare_decoders() >= 0 else ():
                if queue.undecoded:
                    _send_to_back(self._decode_order, queue)
                    return queue.undecoded.popleft()
            self._awake -= 1
            return None

    def end_batch(self) -> None:
        with self._lock:
            self._running -= 1

    def _queue_of(self, job: Job) -> Queue:
        return self._frames if job.is_frame else self._requests

    def _batch_size(self, queue: Queue) -> int:
        """How many of the queue's images should run now, if any."""
        if not queue.decoded or self._running == self._backend.concurrency:
            return 0
        # A burst is shared out: one long batch would leave the other cores idle.
        share = -(-queue.unanswered // self._backend.concurrency)
        size = min(max(share, 1), self._backend.max_batch)
        # A frame must wait for a running batch. Under overload, this halves its latency.
        is_streaming = perf_counter() < self._streaming_until
        if is_streaming and queue is self._requests and self._backend.shares_cores:
            size = 1
        is_full = len(queue.decoded) >= size
        if is_full or not queue.undecoded or perf_counter() > queue.gather_until:
            return min(size, len(queue.decoded))
        return 0

    def _spare_decoders(self) -> int:
        """A thread for each free core, and always one, so that a bad image gets a quick error."""
        taken = self._running if self._backend.shares_cores else 0
        return max(1, self._cores - taken) - (self._awake - self._running)


def _take(jobs: deque[Job], inputs: int) -> Batch:
    """Up to that many jobs, but fewer if their tiles fill the batch."""
    batch = []
    while inputs > 0:
        batch.append(jobs.popleft())
        inputs -= len(batch[-1].inputs) or 1
    return batch


def _send_to_back(order: list[Queue], queue: Queue) -> None:
    if order[0] is queue:
        order.reverse()
