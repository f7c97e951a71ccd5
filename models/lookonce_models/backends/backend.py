"""Run a model's network on the CPU or CUDA."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol

from lookonce_models.backends import sessions
from lookonce_models.backends.devices import Placement, usable_cores
from lookonce_models.backends.io_binding import HOST, BindingSet
from lookonce_models.card import Card
from lookonce_models.utils.arrays import Floats, Input

# Past this many threads, one image's convolutions stop getting faster.
MOST_THREADS = 8
CPU_BATCH, CUDA_BATCH = 4, 32
# ORT keeps a CUDA graph with the thread that captured it, and a capture fails if another thread
# uses the GPU meanwhile. So one thread does all of this process's GPU work.
CUDA_THREAD = ThreadPoolExecutor(1, "lookonce-cuda")


class Backend(Protocol):
    """Thread-safe. Up to `concurrency` batches of up to `max_batch` are worth running at once."""

    provider: str
    concurrency: int
    max_batch: int

    def run(self, tensors: Sequence[Input], *, alone: bool = False) -> Floats:
        """`alone` says that no other work is waiting, so the batch may take every core."""

    def warm(self, blank: Input) -> None:
        """Do the slow first runs now."""


class CpuBackend:
    """All cores on a lone image give the least latency; one core a batch, the most throughput."""

    provider = sessions.CPU

    def __init__(self, path: Path, card: Card, placement: Placement) -> None:
        self.concurrency = placement.cores or usable_cores()
        self.max_batch = card.fixed_batch or placement.max_batch or CPU_BATCH
        sizes = range(card.fixed_batch or 1, self.max_batch + 1)
        threads = min(self.concurrency, MOST_THREADS)
        narrow = sessions.cpu_session(path, card, threads=1)
        wide = sessions.cpu_session(path, card, threads) if threads > 1 else narrow

        self._wide: SimpleQueue[BindingSet] = SimpleQueue()
        self._narrow: SimpleQueue[BindingSet] = SimpleQueue()
        self._wide.put(BindingSet(lambda _: wide, sizes, HOST))
        for _ in range(self.concurrency):
            self._narrow.put(BindingSet(lambda _: narrow, sizes, HOST))

    def run(self, tensors: Sequence[Input], *, alone: bool = False) -> Floats:
        free = self._wide if alone and not self._wide.empty() else self._narrow
        bindings = free.get()
        try:
            return bindings.run(tensors)
        finally:
            free.put(bindings)

    def warm(self, blank: Input) -> None:
        for alone in (True, False):
            self.run([blank], alone=alone)


class CudaBackend:
    """One CUDA graph for each of a few batch sizes, built by cuDNN or by TensorRT."""

    # While one batch is on the GPU, the one before it is postprocessed.
    concurrency = 2

    def __init__(self, path: Path, card: Card, placement: Placement, capture: bool = True) -> None:
        self.max_batch = card.fixed_batch or placement.max_batch or CUDA_BATCH
        powers = (2**power for power in range(self.max_batch.bit_length()))
        self._sizes = [self.max_batch] if card.fixed_batch else sorted({*powers, self.max_batch})
        self.provider = sessions.TENSORRT if placement.device == "tensorrt" else sessions.CUDA
        session_for = partial(sessions.gpu_session, path, card, placement, capture)
        self._bindings = BindingSet(session_for, self._sizes, ("cuda", placement.gpu))

    def run(self, tensors: Sequence[Input], *, alone: bool = False) -> Floats:
        return CUDA_THREAD.submit(self._bindings.run, tensors).result()

    def warm(self, blank: Input) -> None:
        for size in self._sizes:
            self.run([blank] * size)
