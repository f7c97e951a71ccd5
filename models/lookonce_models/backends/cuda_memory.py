"""Pinned memory and a GPU's. Allocate on the CUDA thread; any thread may drop it."""

import ctypes
import weakref
from ctypes import byref, c_size_t, c_void_p
from functools import partial

import numpy as np

from lookonce_models.backends import cuda_runtime, cuda_threads
from lookonce_models.utils.arrays import Tensor


class DeviceBlock:
    """Bytes on the selected GPU. ORT's own would come from an arena that never shrinks."""

    def __init__(self, size: int) -> None:
        self.address = _allocate("cudaMalloc", size)
        _free_with(self, "cudaFree", self.address)


def pinned_like(tensor: Tensor) -> Tensor:
    """An empty array in page-locked memory, which a GPU reads and writes directly."""
    address = _allocate("cudaMallocHost", tensor.nbytes)
    block = (ctypes.c_byte * tensor.nbytes).from_address(address)
    _free_with(block, "cudaFreeHost", address)
    return np.frombuffer(memoryview(block), tensor.dtype).reshape(tensor.shape)


def _allocate(function: str, size: int) -> int:
    address = c_void_p()
    cuda_runtime.call(function, byref(address), c_size_t(size or 1))
    return address.value or 0


def _free_with(owner: object, function: str, address: int) -> None:
    free = partial(cuda_runtime.call, function, c_void_p(address))
    weakref.finalize(owner, cuda_threads.call_later, free).atexit = False
