"""Run a graph on the CPU through OpenVINO, which computes in bf16 where the processor can."""

import importlib
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any

import numpy as np

from lookonce_models.backends.backend import Backend, Placement, Source, usable_cores
from lookonce_models.backends.cpu import MAX_BATCH, MAX_THREADS
from lookonce_models.backends.io_binding import widened_copy
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError
from lookonce_models.utils.arrays import Tensors

# Importing this part of OpenVINO reports to Google Analytics. Nothing else in it does.
CONVERTER = "openvino.tools.ovc"


def is_installed() -> bool:
    return find_spec("openvino") is not None


@cache
def runtime() -> Any:
    """The `openvino` module, without its model converter, which it can do without."""
    if not is_installed():
        raise DeviceError("it is not installed; install lookonce's `openvino` extra")
    if "openvino" in sys.modules:  # The program that uses lookonce has imported it itself.
        return sys.modules["openvino"]
    sys.modules[CONVERTER] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    except ImportError as error:
        raise DeviceError(f"it cannot be imported: {error}") from None
    finally:
        del sys.modules[CONVERTER]


class OpenVinoBackend(Backend):
    """Runs each input on one core, or the inputs of a batch that is alone on several."""

    provider, device = "OpenVINO", "openvino"

    def __init__(
        self, source: Source, card: Card, placement: Placement, exact: bool = False
    ) -> None:
        """`exact` keeps it to float32."""
        self.has_free_shape = bool(card.strides)
        self.concurrency = placement.cores or usable_cores()
        self.max_batch = placement.max_batch or MAX_BATCH
        self._rows, self._outputs = card.fixed_batch or 1, card.outputs
        core, threads = runtime().Core(), min(self.concurrency, MAX_THREADS)

        def compiled(streams: int, threads: int) -> Any:
            settings = {
                "NUM_STREAMS": streams,
                "INFERENCE_NUM_THREADS": threads,
                "EXECUTION_MODE_HINT": "ACCURACY" if exact else "PERFORMANCE",
                # Every worker would pin its threads to the same first cores.
                "ENABLE_CPU_PINNING": False,
                "ENABLE_HYPER_THREADING": True,
            }
            return core.compile_model(model, "CPU", settings)

        try:
            model = core.read_model(source)
            sides = [-1, -1] if self.has_free_shape else [card.height, card.width]
            channels = 1 if card.colours == "grey" else 3
            shape = [*sides, channels] if card.input_type == "uint8" else [channels, *sides]
            model.reshape({card.inputs[0]: [self._rows, *shape]})
            narrow = compiled(self.concurrency, self.concurrency)
            wide = compiled(1, threads) if threads > 1 else narrow
        except RuntimeError as error:
            raise DeviceError(
                f"it cannot load this graph: {' '.join(str(error).split())}"
            ) from None
        self._wide: SimpleQueue[Any] = SimpleQueue()
        self._narrow: SimpleQueue[Any] = SimpleQueue()
        self._wide.put(wide.create_infer_request())
        for _ in range(self.concurrency):
            self._narrow.put(narrow.create_infer_request())

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        free = self._wide if alone and not self._wide.empty() else self._narrow
        request = free.get()
        try:
            return [self._run_one(request, each) for each in inputs]
        finally:
            free.put(request)

    def _run_one(self, request: Any, tensors: Tensors) -> Tensors:
        feed = {name: np.stack([each] * self._rows) for name, each in tensors.items()}
        results = request.infer(feed, share_inputs=True, share_outputs=True)
        return {name: widened_copy(results[name][0]) for name in self._outputs}
