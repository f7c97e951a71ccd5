"""What the pipeline asks of whatever runs a graph."""

from collections.abc import Sequence
from typing import Protocol

from lookonce_models.backends.devices import Device
from lookonce_models.utils.arrays import Tensors


class Backend(Protocol):
    """Runs batches of inputs through a graph, from any thread.

    Up to `concurrency` batches of up to `max_batch` are worth running at once.
    """

    # Its name, only to be shown. Decide by the facts that follow.
    provider: str
    # The value of `--device` that would choose it again.
    device: Device = "cpu"
    # Whether it runs on the cores that decode. If not, it has a GPU, and batches pay.
    shares_cores: bool = True
    cuda_graphs: bool = False
    concurrency: int
    max_batch: int

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        """Give each input's outputs. `alone` lets the batch take every core, as nothing waits."""

    def warm(self, example: Tensors) -> None:
        """Do the slow first runs now. This may lower `max_batch`, to what memory allows."""
        self.run([example])
