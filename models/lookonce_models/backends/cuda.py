"""Run a graph on an NVIDIA GPU, through cuDNN or TensorRT."""

import logging
import weakref
from collections.abc import Sequence
from functools import partial

from lookonce_models.backends import cuda_runtime, cuda_threads, sessions, tensorrt
from lookonce_models.backends.backend import Backend, Placement, Source
from lookonce_models.backends.cuda_batches import SLOTS, GpuBatches
from lookonce_models.card import Card
from lookonce_models.errors import GpuMemoryError
from lookonce_models.utils.arrays import Tensors

MAX_BATCH = 32
# The most of a card that one model takes in one process, unless it is given a `max_batch`.
CARD_SHARE = 1 / 8
# Allowed for each process's CUDA context.
CONTEXT_BYTES = 512 * 2**20
# While a model is reloaded, the old one is still there.
COPIES = 2

log = logging.getLogger("lookonce")


class CudaBackend(Backend):
    """A session and a CUDA graph for each of a few batch sizes: as many as memory allows."""

    # While one batch is computed, another is postprocessed, or prepared and uploaded.
    concurrency = SLOTS
    shares_cores = False

    def __init__(
        self, source: Source, card: Card, placement: Placement, capture: bool = True
    ) -> None:
        self._gpu, self.cuda_graphs = placement.gpu, capture
        is_tensorrt = placement.device == "tensorrt"
        self.device = "tensorrt" if is_tensorrt else "cuda"
        self.provider = sessions.TENSORRT if is_tensorrt else sessions.CUDA
        self.max_batch = card.fixed_batch or placement.max_batch or MAX_BATCH
        powers = (2**power for power in range(self.max_batch.bit_length()))
        self._sizes = [self.max_batch] if card.fixed_batch else sorted({*powers, self.max_batch})
        self._reserve = _reserve(placement)

        open_session = (
            tensorrt.Engines(source).session
            if is_tensorrt
            else partial(sessions.cuda_session, source)
        )
        session_for = partial(open_session, card, self._gpu, capture)
        self._batches = GpuBatches(self._gpu, session_for, self._sizes, card.outputs)
        weakref.finalize(self, cuda_threads.call_later, self._batches.keep_up_to).atexit = False

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        return self._batches.run(inputs)

    def warm(self, example: Tensors) -> None:
        """Build each batch size in turn, and lower `max_batch` to the last that fits."""
        self.max_batch, *larger = self._sizes
        self.run([example])
        # The first size also pays for loading cuDNN, so it says little of the next.
        (free, _), cost = memory(self._gpu), 0
        for size in larger:
            if self._reserve and free - 2 * cost < self._reserve:
                break
            try:
                self.run([example] * size)
            except GpuMemoryError:
                log.warning("GPU %d has no memory for batches of %d", self._gpu, size)
                break
            before, (free, _) = free, memory(self._gpu)
            if free < self._reserve:
                break
            self.max_batch, cost = size, before - free
        cuda_threads.call(self._gpu, partial(self._batches.keep_up_to, self.max_batch))


def memory(gpu: int) -> tuple[int, int]:
    """A GPU's free bytes, and all its bytes."""
    return cuda_threads.call(gpu, cuda_runtime.memory)


def room_for_workers(free: int, taken: int) -> int:
    """How many processes fit a card, if one found `free` bytes there and its models took some."""
    return max(1, (free + CONTEXT_BYTES) // (COPIES * max(taken, 0) + CONTEXT_BYTES))


def _reserve(placement: Placement) -> int:
    """The bytes that a model must leave free on the card."""
    if placement.max_batch and not placement.workers:
        return 0
    (free, total), workers = memory(placement.gpu), placement.workers or 1
    share = (free - (workers - 1) * CONTEXT_BYTES) / workers / COPIES
    return free - int(share if placement.max_batch else min(share, CARD_SHARE * total))
