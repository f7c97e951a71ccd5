"""Run a graph on the CPU."""

from collections.abc import Sequence
from pathlib import Path
from queue import SimpleQueue

from lookonce_models.backends import sessions
from lookonce_models.backends.backend import Backend, Placement, usable_cores
from lookonce_models.backends.io_binding import BindingSet
from lookonce_models.card import Card
from lookonce_models.utils.arrays import Tensors

# Past this many threads, one input's convolutions stop getting faster.
MAX_THREADS = 8
MAX_BATCH = 4


class CpuBackend(Backend):
    """Runs each batch on one core, or a batch that is alone on several.

    The first gives the most throughput, and the second the least latency.
    """

    provider = sessions.CPU

    def __init__(self, path: Path, card: Card, placement: Placement) -> None:
        self.concurrency = placement.cores or usable_cores()
        self.max_batch = card.fixed_batch or placement.max_batch or MAX_BATCH
        sizes = range(card.fixed_batch or 1, self.max_batch + 1)
        threads = min(self.concurrency, MAX_THREADS)
        narrow = sessions.cpu_session(path, card, threads=1)
        wide = sessions.cpu_session(path, card, threads) if threads > 1 else narrow

        self._wide: SimpleQueue[BindingSet] = SimpleQueue()
        self._narrow: SimpleQueue[BindingSet] = SimpleQueue()
        self._wide.put(BindingSet(lambda _: wide, sizes, card.outputs))
        for _ in range(self.concurrency):
            self._narrow.put(BindingSet(lambda _: narrow, sizes, card.outputs))

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        free = self._wide if alone and not self._wide.empty() else self._narrow
        bindings = free.get()
        try:
            return bindings.run(inputs)
        finally:
            free.put(bindings)

    def warm(self, example: Tensors) -> None:
        for alone in (True, False):
            self.run([example], alone=alone)
