"""Run a graph on the CPU."""

from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue

import numpy as np
from onnxruntime import InferenceSession

from lookonce_models.backends import sessions
from lookonce_models.backends.backend import Backend, Placement, Source, usable_cores
from lookonce_models.backends.io_binding import BindingSet
from lookonce_models.card import Card
from lookonce_models.utils.arrays import Tensors

# Past this many threads, one input's convolutions stop getting faster.
MAX_THREADS = 8
MAX_BATCH = 4

Runner = Callable[[Sequence[Tensors]], list[Tensors]]


class CpuBackend(Backend):
    """Runs each batch on one core, or a batch that is alone on several.

    The first gives the most throughput, and the second the least latency.
    """

    provider = sessions.CPU

    def __init__(self, source: Source, card: Card, placement: Placement) -> None:
        self.has_free_shape = bool(card.strides)
        self.concurrency = placement.cores or usable_cores()
        self.max_batch = card.fixed_batch or placement.max_batch or MAX_BATCH
        sizes = range(card.fixed_batch or 1, self.max_batch + 1)
        threads = min(self.concurrency, MAX_THREADS)
        narrow = sessions.cpu_session(source, card, threads=1)
        wide = sessions.cpu_session(source, card, threads) if threads > 1 else narrow

        def runner(session: InferenceSession) -> Runner:
            if self.has_free_shape:  # Buffers for every shape would take a gigabyte.
                return partial(_run_unbound, session, card.outputs)
            return BindingSet(lambda _: session, sizes, card.outputs).run

        self._wide: SimpleQueue[Runner] = SimpleQueue()
        self._narrow: SimpleQueue[Runner] = SimpleQueue()
        self._wide.put(runner(wide))
        for _ in range(self.concurrency):
            self._narrow.put(runner(narrow))

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        free = self._wide if alone and not self._wide.empty() else self._narrow
        run = free.get()
        try:
            return run(inputs)
        finally:
            free.put(run)

    def warm(self, example: Tensors) -> None:
        for alone in (True, False):
            self.run([example], alone=alone)


def _run_unbound(
    session: InferenceSession, outputs: Sequence[str], inputs: Sequence[Tensors]
) -> list[Tensors]:
    """One input at a time, which on the CPU is as fast as a batch, and takes less memory."""
    feeds = ({name: tensor[np.newaxis] for name, tensor in each.items()} for each in inputs)
    results = (session.run(outputs, feed) for feed in feeds)
    return [{name: rows[0] for name, rows in zip(outputs, each, strict=True)} for each in results]
