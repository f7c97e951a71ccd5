"""Open ONNX Runtime sessions."""

from pathlib import Path

import onnxruntime
import pynvml
from onnxruntime import InferenceSession, SessionOptions

from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_OPTIONS = {"enable_cuda_graph": "1", "prefer_nhwc": "1"}
FATAL_ONLY = 4

onnxruntime.disable_telemetry_events()


def read_card(path: Path) -> Card:
    options = _options(threads=1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    metadata = _open(path, options, [CPU]).get_modelmeta().custom_metadata_map
    return Card.from_metadata(metadata, path)


def cpu_session(path: Path, card: Card, threads: int) -> InferenceSession:
    options = _options(threads, height=card.height, width=card.width)
    # Without VNNI, sums of u8 × s8 products saturate. This widens the weights on such processors.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # Threads that spin between runs would take the cores from decoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return _open(path, options, [CPU])


def load_cuda() -> None:
    """Load the CUDA libraries, or raise what stands in the way."""
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise DeviceError("the installed ONNX Runtime was built without CUDA")
    # Asking the driver first spares a machine without a GPU from loading gigabytes of libraries.
    try:
        pynvml.nvmlInit()
        gpus = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise DeviceError(f"no NVIDIA driver answers ({error})") from None
    if not gpus:
        raise DeviceError("the NVIDIA driver sees no GPU")
    onnxruntime.preload_dlls()


def cuda_session(path: Path, card: Card, batch: int) -> InferenceSession:
    """A session for one batch size: cuDNN plans anew whenever a convolution's input changes.

    With every dimension fixed, shape arithmetic folds away, which a CUDA graph requires.
    """
    options = _options(threads=1, batch=batch, height=card.height, width=card.width)
    session = _open(path, options, [(CUDA, CUDA_OPTIONS)])
    # ORT falls back to the CPU with no more than a log line.
    if CUDA not in session.get_providers():
        raise DeviceError(
            "ONNX Runtime could not load CUDA 13 and cuDNN 9; install lookonce's `cuda` extra"
        )
    return session


def _options(threads: int, **dimensions: int) -> SessionOptions:
    options = SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY  # Errors reach the caller as exceptions.
    for name, size in dimensions.items():
        options.add_free_dimension_override_by_name(name, size)
    return options


def _open(path: Path, options: SessionOptions, providers: list[object]) -> InferenceSession:
    try:
        return InferenceSession(path, options, providers, enable_fallback=False)
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"cannot load {path} as an ONNX model: {error}") from None
