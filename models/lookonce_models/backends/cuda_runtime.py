"""The few calls into the CUDA runtime that ONNX Runtime does not offer. None holds the GIL."""

import ctypes
import io
import sys
import weakref
from contextlib import redirect_stdout
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache

import numpy as np
import onnxruntime

from lookonce_models.backends import gpus, sessions
from lookonce_models.errors import DeviceError
from lookonce_models.utils.arrays import Tensor

LIBRARY = "cudart64_13.dll" if sys.platform == "win32" else "libcudart.so.13"
MIN_CAPABILITY = (7, 5)
# From CUDA's driver_types.h.
INSUFFICIENT_DRIVER, COPY_BY_ADDRESS, CAPABILITY_MAJOR, CAPABILITY_MINOR = 35, 4, 75, 76


def start(gpu: int) -> None:
    """Load the libraries and check this GPU, or raise a `DeviceError` with the cause and cure."""
    if sessions.CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("the installed ONNX Runtime was built without CUDA")
    # Asking the driver first spares a machine without a GPU from loading gigabytes of libraries.
    gpus.count()
    count = c_int()
    if _runtime().cudaGetDeviceCount(byref(count)) == INSUFFICIENT_DRIVER:
        raise DeviceError("the NVIDIA driver is too old for CUDA 13; install 580 or later")
    _call("cudaGetDeviceCount", byref(count))
    if gpu >= count.value:
        raise DeviceError(f"there is no GPU {gpu}; CUDA shows {count.value}, numbered from 0")
    if (found := capability(gpu)) < MIN_CAPABILITY:
        raise DeviceError(
            f"GPU {gpu} has compute capability {found[0]}.{found[1]}, and CUDA 13 needs 7.5; "
            "use a T4, an RTX 20 or a later card"
        )


def capability(gpu: int) -> tuple[int, int]:
    major, minor = c_int(), c_int()
    _call("cudaDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, gpu)
    _call("cudaDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, gpu)
    return major.value, minor.value


def select(gpu: int) -> None:
    """Direct this thread's later calls to that GPU."""
    _call("cudaSetDevice", gpu)


def memory() -> tuple[int, int]:
    """The selected GPU's free bytes, and all its bytes."""
    free, total = c_size_t(), c_size_t()
    _call("cudaMemGetInfo", byref(free), byref(total))
    return free.value, total.value


def pinned_like(tensor: Tensor) -> Tensor:
    """An empty array in page-locked memory, which a GPU reads and writes directly."""
    address = c_void_p()
    _call("cudaMallocHost", byref(address), c_size_t(tensor.nbytes or 1))
    block = (ctypes.c_byte * tensor.nbytes).from_address(address.value or 0)
    weakref.finalize(block, _runtime().cudaFreeHost, address).atexit = False
    return np.frombuffer(memoryview(block), tensor.dtype).reshape(tensor.shape)


def copy(target: int, source: int, size: int) -> None:
    """Copy bytes between pinned memory and a GPU, and wait until they have arrived."""
    _call("cudaMemcpy", c_void_p(target), c_void_p(source), c_size_t(size), COPY_BY_ADDRESS)


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_runtime(), name)(*arguments):
        cause = _runtime().cudaGetErrorString(status).decode()
        raise DeviceError(f"CUDA error {status} in {name}: {cause}")


@cache
def _runtime() -> ctypes.CDLL:
    # Both would write among the server's JSON lines. Whatever matters is also raised.
    onnxruntime.set_default_logger_severity(sessions.FATAL_ONLY)
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
    try:
        library = ctypes.CDLL(LIBRARY, ctypes.RTLD_GLOBAL)
    except OSError:
        raise DeviceError(f"it needs {sessions.NEEDS[sessions.CUDA]}") from None
    if sys.platform != "win32":
        library = ctypes.CDLL(None)  # The whole process, where the provider finds its calls too.
    library.cudaGetErrorString.restype = c_char_p
    return library
