"""The few calls into the CUDA runtime that ONNX Runtime does not offer. None holds the GIL."""

import ctypes
import io
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import onnxruntime

from lookonce_models.backends import gpus, sessions
from lookonce_models.errors import DeviceError

RUNTIME = "cudart64_13.dll" if sys.platform == "win32" else "libcudart.so.13"
# ORT and cuDNN would miss some of these only in the middle of a run.
LIBRARIES = (
    ("cublas64_13.dll", "cudnn64_9.dll")
    if sys.platform == "win32"
    else ("libcublas.so.13", "libcurand.so.10", "libnvrtc.so.13", "libcudnn.so.9")
)
# Where `preload_dlls` finds the libraries of NVIDIA's wheels.
WHEEL_FOLDER = Path(onnxruntime.__file__).parent.parent / "nvidia/cu13/lib"
MIN_CAPABILITY = (7, 5)
# From CUDA's driver_types.h.
INSUFFICIENT_DRIVER, COPY_BY_ADDRESS, CAPABILITY_MAJOR, CAPABILITY_MINOR = 35, 4, 75, 76
BLOCKING_SYNC, STREAM_PER_THREAD = 4, c_void_p(2)


def start(gpu: int) -> None:
    """Load the libraries and check this GPU, or raise a `DeviceError` with the cause and cure."""
    if sessions.CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("the installed ONNX Runtime was built without CUDA")
    # Asking the driver first spares a machine without a GPU from loading gigabytes of libraries.
    gpus.count()
    count = c_int()
    if _runtime().cudaGetDeviceCount(byref(count)) == INSUFFICIENT_DRIVER:
        raise DeviceError("the NVIDIA driver is too old for CUDA 13; install 580 or later")
    call("cudaGetDeviceCount", byref(count))
    if gpu >= count.value:
        raise DeviceError(f"there is no GPU {gpu}; CUDA shows {count.value}, numbered from 0")
    if (found := capability(gpu)) < MIN_CAPABILITY:
        raise DeviceError(
            f"GPU {gpu} has compute capability {found[0]}.{found[1]}, and CUDA 13 needs 7.5; "
            "use a T4, an RTX 20 or a later card"
        )


def capability(gpu: int) -> tuple[int, int]:
    major, minor = c_int(), c_int()
    call("cudaDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, gpu)
    call("cudaDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, gpu)
    return major.value, minor.value


def select(gpu: int) -> None:
    """Direct this thread's later calls to that GPU."""
    call("cudaSetDevice", gpu)
    _sleep_while_waiting(gpu)


@cache
def _sleep_while_waiting(gpu: int) -> None:
    """By default a thread spins, on a core that could decode. The flag is the selected GPU's."""
    call("cudaSetDeviceFlags", BLOCKING_SYNC)


def memory() -> tuple[int, int]:
    """The selected GPU's free bytes, and all its bytes."""
    free, total = c_size_t(), c_size_t()
    call("cudaMemGetInfo", byref(free), byref(total))
    return free.value, total.value


def copy(copies: Iterable[tuple[int, int, int]]) -> None:
    """Make each copy, of (target, source, bytes), and wait until all have arrived.

    Each thread has its own stream, so one thread's copies hold up no other's work.
    """
    for target, source, size in copies:
        span = c_void_p(target), c_void_p(source), c_size_t(size)
        call("cudaMemcpyAsync", *span, COPY_BY_ADDRESS, STREAM_PER_THREAD)
    call("cudaStreamSynchronize", STREAM_PER_THREAD)


def call(name: str, *arguments: object) -> None:
    if status := getattr(_runtime(), name)(*arguments):
        _runtime().cudaGetLastError()  # Clears it, or ORT would blame its next kernel.
        cause = _runtime().cudaGetErrorString(status).decode()
        raise DeviceError(f"CUDA error {status} in {name}: {cause}")


@cache
def _runtime() -> ctypes.CDLL:
    # Both would write among the server's JSON lines. Whatever matters is also raised.
    onnxruntime.set_default_logger_severity(sessions.FATAL_ONLY)
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
    library = _load(RUNTIME, ctypes.RTLD_GLOBAL)
    for name in LIBRARIES:
        _load(name)
    # cuDNN compiles kernels with NVRTC, which asks for this by name and never looks beside itself.
    for builtins in WHEEL_FOLDER.glob("libnvrtc-builtins.so.*"):
        _load(str(builtins))
    if sys.platform != "win32":
        library = ctypes.CDLL(None)  # The whole process, where the provider finds its calls too.
    library.cudaGetErrorString.restype = c_char_p
    return library


def _load(name: str, mode: int = ctypes.DEFAULT_MODE) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name, mode)
    except OSError:
        raise DeviceError(f"{name} is missing: it needs {sessions.NEEDS[sessions.CUDA]}") from None
