"""Open TensorRT sessions, and keep the engines that take minutes to build."""

import ctypes
import hashlib
import importlib
import logging
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import onnxruntime
from filelock import FileLock
from onnxruntime import InferenceSession

from lookonce_client.stamps import Stamp, stamp_of
from lookonce_models.backends import cuda_runtime, sessions
from lookonce_models.backends.backend import Source
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError
from lookonce_models.utils.files import cache_folder

LIBRARY = "{}_10.dll" if sys.platform == "win32" else "lib{}.so.10"
# How ONNX's protobuf names a file of weights: the key `location`, then a length and that text.
EXTERNAL_DATA = re.compile(rb"\n\x08location\x12([\x01-\x7f])")

log = logging.getLogger("lookonce")


@cache
def version() -> int:
    """Load TensorRT 10, from its wheel or else from the library path, and give its version."""
    with suppress(ImportError):
        importlib.import_module("tensorrt_libs")  # It loads the libraries beside it.
    try:
        ctypes.CDLL(LIBRARY.format("nvonnxparser"))
        return int(ctypes.CDLL(LIBRARY.format("nvinfer")).getInferLibVersion())
    except OSError:
        raise DeviceError(f"it needs {sessions.NEEDS[sessions.TENSORRT]}") from None


class Engines:
    """One model's engines, in the cache."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._stamps: dict[Path, Stamp | None] = {}
        self._digest = self._hash()

    def session(self, card: Card, gpu: int, capture: bool, batch: int) -> InferenceSession:
        """A session for one batch size. With every shape fixed, opening it builds the engine."""
        major, minor = cuda_runtime.capability(gpu)
        builder = f"sm{major}{minor}-trt{version()}-ort{onnxruntime.__version__}"
        with self.folder(f"{batch}x{card.height}x{card.width}-{builder}") as folder:
            options = {
                "device_id": gpu,
                "trt_fp16_enable": card.precision == "fp16",
                "trt_cuda_graph_enable": capture,
                "trt_engine_cache_enable": True,
                "trt_engine_cache_path": folder,
            }
            return sessions.gpu_session(
                self._source,
                card,
                batch,
                {sessions.TENSORRT: options, sessions.CUDA: {"device_id": gpu}},
            )

    @contextmanager
    def folder(self, case: str) -> Iterator[Path]:
        """A folder for this model and case, which one process at a time may use.

        ORT's own key ignores weights and shapes, and it would read an engine that is half written.
        """
        folder = cache_folder("tensorrt") / f"{self._digest}-{case}"
        finished = folder / "finished"
        with FileLock(f"{folder}.lock"):
            if not finished.exists():
                log.info("Building a TensorRT engine in %s, which can take minutes", folder)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            yield folder
            # An engine of new weights must never be kept under the hash of the old.
            for path, stamp in self._stamps.items():
                if stamp_of(path) != stamp:
                    raise DeviceError(f"{path} changed while its engines were built")
            finished.touch()

    def _hash(self) -> str:
        """Covers the model, and the files of weights that it names."""
        if isinstance(self._source, bytes):
            return hashlib.sha256(self._source).hexdigest()[:16]
        model = self._read(self._source)
        names = {
            model[each.end() : each.end() + ord(each[1])] for each in EXTERNAL_DATA.finditer(model)
        }
        digest = hashlib.sha256(model)
        for name in sorted(names):
            digest.update(self._read(self._source.parent / name.decode()))
        return digest.hexdigest()[:16]

    def _read(self, path: Path) -> bytes:
        self._stamps[path] = stamp_of(path)
        return path.read_bytes()
