"""Run a graph on an NVIDIA GPU, through cuDNN or TensorRT."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from lookonce_models.backends import sessions
from lookonce_models.backends.devices import Placement
from lookonce_models.backends.io_binding import BindingSet
from lookonce_models.card import Card
from lookonce_models.utils.arrays import Tensors

MAX_BATCH = 32
# ORT keeps a CUDA graph with the thread that captured it, and a capture fails if another thread
# uses the GPU meanwhile. So one thread does all of this process's GPU work.
CUDA_THREAD = ThreadPoolExecutor(1, "lookonce-cuda")


class CudaBackend:
    """One CUDA graph for each of a few batch sizes, built by cuDNN or by TensorRT."""

    # While one batch is on the GPU, the one before it is postprocessed.
    concurrency = 2

    def __init__(self, path: Path, card: Card, placement: Placement, capture: bool = True) -> None:
        self.max_batch = card.fixed_batch or placement.max_batch or MAX_BATCH
        powers = (2**power for power in range(self.max_batch.bit_length()))
        self._sizes = [self.max_batch] if card.fixed_batch else sorted({*powers, self.max_batch})
        self.provider = sessions.TENSORRT if placement.device == "tensorrt" else sessions.CUDA
        session_for = partial(sessions.gpu_session, path, card, placement, capture)
        self._bindings = BindingSet(session_for, self._sizes, card.outputs, ("cuda", placement.gpu))

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        return CUDA_THREAD.submit(self._bindings.run, inputs).result()

    def warm(self, example: Tensors) -> None:
        for size in self._sizes:
            self.run([example] * size)
