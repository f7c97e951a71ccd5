"""The two threads that do all of a process's GPU work: one uploads, and one does the rest.

ORT keeps a CUDA graph with the thread that captured it, and a capture fails if another thread
allocates, frees or waits for the GPU meanwhile.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from lookonce_models.backends import cuda_runtime
from lookonce_models.errors import DeviceError, GpuMemoryError

T = TypeVar("T")

# How ORT's arena, CUDA, cuBLAS and cuDNN say it.
OUT_OF_MEMORY = ("Failed to allocate", "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
NO_CODE_FOR_CARD = ("no kernel image", "ARCH_MISMATCH")


class _Thread:
    """Calls functions in the order in which they were queued."""

    def __init__(self, name: str) -> None:
        self.work: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._thread = threading.Thread(target=self._keep_working, name=name, daemon=True)
        self._starting = threading.Lock()

    def call(self, gpu: int, function: Callable[[], T], guard: AbstractContextManager[object]) -> T:
        with self._starting:
            if not self._thread.ident:
                self._thread.start()
        future: Future[T] = Future()
        self.work.put(partial(_fulfil, future, gpu, function, guard))
        return future.result()

    def _keep_working(self) -> None:
        while True:
            with suppress(DeviceError):  # From `call_later`: a dead context cannot even free.
                self.work.get()()


_cuda_thread, _upload_thread = _Thread("lookonce-cuda"), _Thread("lookonce-upload")
# Held by an upload, and by whatever may capture, so that they never meet.
_capture_lock = threading.Lock()


def call(gpu: int, function: Callable[[], T]) -> T:
    """Run a function on the CUDA thread, with that GPU selected, and wait for its result."""
    return _cuda_thread.call(gpu, function, _capture_lock)


def compute(gpu: int, function: Callable[[], T]) -> T:
    """The same for a function that captures no graph, and so may run beside an upload."""
    return _cuda_thread.call(gpu, function, nullcontext())


def upload(gpu: int, function: Callable[[], T]) -> T:
    """The same on the upload thread."""
    return _upload_thread.call(gpu, function, _capture_lock)


def call_later(function: Callable[[], object]) -> None:
    """Queue a function for the CUDA thread. Unlike an executor, this is safe in a finaliser."""
    _cuda_thread.work.put(function)


def _fulfil(
    future: Future[T], gpu: int, function: Callable[[], T], guard: AbstractContextManager[object]
) -> None:
    with guard:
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
