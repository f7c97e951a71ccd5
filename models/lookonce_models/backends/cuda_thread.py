"""The one thread that does all of a process's GPU work, freeing included.

ORT keeps a CUDA graph with the thread that captured it, and a capture fails if another thread
allocates or frees meanwhile.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from lookonce_models.backends import cuda_runtime
from lookonce_models.errors import DeviceError, GpuMemoryError

T = TypeVar("T")

# How ORT's arena, CUDA, cuBLAS and cuDNN say it.
OUT_OF_MEMORY = ("Failed to allocate", "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
NO_CODE_FOR_CARD = ("no kernel image", "ARCH_MISMATCH")

_work: SimpleQueue[Callable[[], object]] = SimpleQueue()


def call(gpu: int, function: Callable[[], T]) -> T:
    """Run a function there, with that GPU selected, and wait for its result."""
    _start()
    future: Future[T] = Future()
    _work.put(partial(_fulfil, future, gpu, function))
    return future.result()


def call_later(function: Callable[[], object]) -> None:
    """Queue a function. Unlike an executor's `submit`, this is safe in a finaliser."""
    _work.put(function)


def _fulfil(future: Future[T], gpu: int, function: Callable[[], T]) -> None:
    try:
        cuda_runtime.select(gpu)
        future.set_result(function())
    except Exception as error:  # ORT's errors share no closer base class.
        # Its traceback would carry sessions to another thread, to be freed there.
        future.set_exception(_restated(error, gpu))


def _restated(error: Exception, gpu: int) -> Exception:
    message = str(error)
    if any(sign in message for sign in OUT_OF_MEMORY):
        return GpuMemoryError(
            f"GPU {gpu} is out of memory; free some, or use a smaller model or size"
        )
    if any(sign in message for sign in NO_CODE_FOR_CARD):
        return DeviceError(
            f"this ONNX Runtime has no code for the compute capability of GPU {gpu}; "
            "install a build of onnxruntime-gpu for that card, or use another card"
        )
    return DeviceError(message) if isinstance(error, DeviceError) else RuntimeError(message)


def _keep_working() -> None:
    while True:
        _work.get()()


_thread = threading.Thread(target=_keep_working, name="lookonce-cuda", daemon=True)
_starting = threading.Lock()


def _start() -> None:
    with _starting:
        if not _thread.ident:
            _thread.start()
