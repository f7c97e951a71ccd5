"""Run a graph on the CPU through OpenVINO, which computes in bf16 where the processor can."""

import importlib
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from queue import SimpleQueue
from threading import Lock
from typing import Any

import numpy as np

from lookonce_models.backends.backend import Backend, Placement, Source, usable_cores
from lookonce_models.backends.cpu import MAX_BATCH, MAX_THREADS
from lookonce_models.backends.io_binding import widened_copy
from lookonce_models.backends.openvino_edits import speed_up
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError
from lookonce_models.imaging.fitting import input_shape
from lookonce_models.utils.arrays import Tensors

# Importing this part of OpenVINO reports to Google Analytics. Nothing else in it does.
CONVERTER = "openvino.tools.ovc"
# Of cameras, as width and height, from the most common.
COMMON_PROPORTIONS = ((16, 9), (4, 3), (3, 2), (3, 4), (2, 3), (9, 16))
# OpenVINO shares nothing between its compiled copies. The last two are YOLOv8n's, on two cores.
MAX_BYTES_OF_SHAPES, BYTES_OF_CODE, BYTES_A_PIXEL = 500_000_000, 20_000_000, 35

Shape = tuple[int, ...]

_importing = Lock()


def is_installed() -> bool:
    return find_spec("openvino") is not None


@cache
def runtime() -> Any:
    """The `openvino` module, without its model converter, which it can do without."""
    if not is_installed():
        raise DeviceError("it is not installed; install lookonce's `openvino` extra")
    with _importing:
        if "openvino" in sys.modules:  # Another thread, or the program that uses lookonce, has it.
            return importlib.import_module("openvino")
        sys.modules[CONVERTER] = None  # type: ignore[assignment]
        try:
            return importlib.import_module("openvino")
        except ImportError as error:
            raise DeviceError(f"it cannot be imported: {error}") from None
        finally:
            del sys.modules[CONVERTER]


class OpenVinoBackend(Backend):
    """Runs each input on one core, or the inputs of a batch that is alone on several.

    A graph of free shape is compiled once for each common shape, when that first comes, and once
    for all others. A fixed shape takes YOLO26n from 16.4 ms to 13.2, and in int8 from 19.5 to 13.7.
    The two round differently, so which one an input gets depends on nothing but its shape.
    """

    provider, device = "OpenVINO", "openvino"

    def __init__(
        self, source: Source, card: Card, placement: Placement, exact: bool = False
    ) -> None:
        """`exact` keeps it to float32."""
        self.has_free_shape = bool(card.strides)
        self.concurrency = placement.cores or usable_cores()
        self.max_batch = card.fixed_batch or placement.max_batch or MAX_BATCH
        self._card, self._exact, self._rows = card, exact, card.fixed_batch or 1
        self.fast_shapes = fixed_shapes(source, card)
        self._core = runtime().Core()
        with _reporting():
            self._model = self._core.read_model(source)
        # By shape, and then by whether they take several cores.
        self._requests: dict[Shape, dict[bool, SimpleQueue[Any]]] = {}
        # One lock for each, so that a batch waits for no shape but its own.
        self._compiling: dict[Shape, Lock] = {}

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        is_wide = alone and self.concurrency > 1
        groups = (inputs[start : start + self._rows] for start in range(0, len(inputs), self._rows))
        return [outputs for group in groups for outputs in self._run_group(group, is_wide)]

    def _run_group(self, inputs: Sequence[Tensors], is_wide: bool) -> list[Tensors]:
        """One input, or as many as the graph's fixed batch holds."""
        free = self._requests_for(inputs[0][self._card.inputs[0]].shape)[is_wide]
        request = free.get()
        try:
            rows = [*inputs, *[inputs[0]] * (self._rows - len(inputs))]
            feed = {name: np.stack([row[name] for row in rows]) for name in inputs[0]}
            results = request.infer(feed, share_inputs=True, share_outputs=True)
            return [
                {name: widened_copy(results[name][row]) for name in self._card.outputs}
                for row in range(len(inputs))
            ]
        finally:
            free.put(request)

    def _requests_for(self, shape: Shape) -> "dict[bool, SimpleQueue[Any]]":
        if self.has_free_shape and shape[:2] not in self.fast_shapes:
            shape = (-1, -1, shape[2])
        with self._compiling.setdefault(shape, Lock()), _reporting():
            if shape not in self._requests:
                # Side by side, so that a camera waits once, and not again when another joins it.
                widths = {False, self.concurrency > 1}
                with ThreadPoolExecutor() as threads:
                    compiled = threads.map(partial(self._compile, shape), widths)
                    self._requests[shape] = dict(zip(widths, compiled, strict=True))
        return self._requests[shape]

    def _compile(self, shape: Shape, is_wide: bool) -> "SimpleQueue[Any]":
        streams = 1 if is_wide else self.concurrency
        settings = {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": min(self.concurrency, MAX_THREADS) if is_wide else streams,
            "EXECUTION_MODE_HINT": "ACCURACY" if self._exact else "PERFORMANCE",
            # Every worker would pin its threads to the same first cores.
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        model = self._model.clone()
        model.reshape({self._card.inputs[0]: [self._rows, *shape]})
        has_bf16 = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT") == runtime().Type.bf16
        is_bf16 = has_bf16 and not self._exact and self._card.precision != "int8"
        if is_bf16 and shape[:2] in self.fast_shapes:
            speed_up(model, runtime().opset13)
        compiled = self._core.compile_model(model, "CPU", settings)
        free: SimpleQueue[Any] = SimpleQueue()
        for _ in range(streams):
            free.put(compiled.create_infer_request())
        return free


def fixed_shapes(source: Source, card: Card) -> tuple[tuple[int, int], ...]:
    """The rows and columns that a graph of free shape is compiled for, as far as memory allows."""
    if not card.strides:
        return ()
    trimming = card.model_copy(update={"trims_padding": True, "fast_shapes": ()})
    common = (input_shape(*each, trimming) for each in COMMON_PROPORTIONS)
    weights = len(source) if isinstance(source, bytes) else source.stat().st_size
    copy = weights + BYTES_OF_CODE + BYTES_A_PIXEL * card.height * card.width
    count = MAX_BYTES_OF_SHAPES // (2 * copy)  # One copy is for a lone image.
    return tuple(dict.fromkeys([(card.height, card.width), *common]))[:count]


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DeviceError(f"it cannot load this graph: {' '.join(str(error).split())}") from None
