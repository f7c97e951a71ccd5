"""Open ONNX Runtime sessions."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession, SessionOptions

from lookonce_models.backends.backend import Source
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
NEEDS = {
    CUDA: "CUDA 13 and cuDNN 9; install lookonce's `cuda` extra",
    TENSORRT: "TensorRT 10, and no later one; install lookonce's `tensorrt` extra",
}
FATAL_ONLY = 4
# One MatMulInteger node: uint8 [16, 16] `a` times int8 [16, 16] `b`.
INT8_PRODUCT = Path(__file__).with_name("int8_product.onnx")

onnxruntime.disable_telemetry_events()


def plain_session(source: Source) -> InferenceSession:
    """An unoptimised session, for inspecting a file: quick to open and slow to run."""
    options = _options(threads=1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    return _open(source, options, [CPU])


def small_session(source: Source) -> InferenceSession:
    """For a step that is too small to share among threads."""
    return _open(source, _options(threads=1), [CPU])


def cpu_session(source: Source, card: Card, threads: int) -> InferenceSession:
    sides = {} if card.strides else {"height": card.height, "width": card.width}
    options = _options(threads, **sides)
    # A plan of memory for each shape would leave the arena with a block of each size.
    options.enable_mem_pattern = not card.strides
    if int8_saturates():
        # This widens the weights. ORT would do it with VNNI too, at less than half the speed.
        options.add_session_config_entry("session.x64quantprecision", "1")
    # Threads that spin between runs would take the cores from decoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return _open(source, options, [CPU])


@cache
def int8_saturates() -> bool:
    """Test whether u8 × s8 products saturate. Without VNNI, ORT sums pairs of them in 16 bits."""
    session = _open(INT8_PRODUCT, _options(threads=1), [CPU])
    largest = {"a": np.full((16, 16), 255, np.uint8), "b": np.full((16, 16), 127, np.int8)}
    return bool((session.run(None, largest)[0] != 16 * 255 * 127).any())


def cuda_session(
    source: Source, card: Card, gpu: int, capture: bool, batch: int
) -> InferenceSession:
    options = {
        "device_id": gpu,
        "prefer_nhwc": 1,
        "enable_cuda_graph": int(capture),
        # Shapes never change, so an arena that grew by doubling would only hold more.
        "arena_extend_strategy": "kSameAsRequested",
    }
    return gpu_session(source, card, batch, {CUDA: options})


def gpu_session(
    source: Source, card: Card, batch: int, providers: Mapping[str, Mapping[str, object]]
) -> InferenceSession:
    """A session for one batch size: cuDNN plans anew whenever a convolution's input changes.

    With every dimension fixed, shape arithmetic folds away, which capturing a CUDA graph
    requires, and TensorRT needs no range of shapes.
    """
    options = _options(threads=1, batch=batch, height=card.height, width=card.width)
    session = InferenceSession(source, options, list(providers.items()), enable_fallback=False)
    # ORT falls back to the CPU with no more than a log line.
    if missing := [name for name in providers if name not in session.get_providers()]:
        raise DeviceError(f"it needs {NEEDS[missing[-1]]}")
    return session


def _options(threads: int, **dimensions: int) -> SessionOptions:
    options = SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY  # Errors reach the caller as exceptions.
    for name, size in dimensions.items():
        options.add_free_dimension_override_by_name(name, size)
    return options


def _open(source: Source, options: SessionOptions, providers: list[object]) -> InferenceSession:
    try:
        return InferenceSession(source, options, providers, enable_fallback=False)
    except Exception as error:  # ORT's errors share no closer base class.
        name = source if isinstance(source, Path) else "the graph"
        raise ModelError(f"cannot load {name} as an ONNX model: {error}") from None
