"""Choose a model's file and device, and prove that the two work together."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from lookonce_models import embedded
from lookonce_models.backends import cuda_runtime
from lookonce_models.backends.backend import Backend
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.backends.cuda import CudaBackend
from lookonce_models.backends.devices import Device, Placement
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError, OptionError, UnknownModelError
from lookonce_models.loading import checks
from lookonce_models.loading.downloads import SHA256_BY_NAME, download
from lookonce_models.loading.identify import NO_HINTS, Hints, identify
from lookonce_models.pipeline import Pipeline

log = logging.getLogger("lookonce")


def load(source: str | Path, placement: Placement, hints: Hints = NO_HINTS) -> Pipeline:
    """Open a model by its name or file, on the best device that `placement` allows."""
    device = placement.device
    if device not in get_args(Device):
        raise OptionError(f"device must be one of {', '.join(get_args(Device))}; got {device!r}")
    if fetched := download(source):
        hints = (
            replace(hints, labels=fetched.labels, family=fetched.family)
            if fetched.family
            else hints
        )
        loaded = load(fetched.path, placement, hints)
        if loaded.card.name != fetched.path.stem:  # A file of ours has a name of its own.
            return loaded
        return replace(loaded, card=loaded.card.model_copy(update={"name": fetched.name}))
    is_embedded = source == embedded.NAME
    for_cpu, for_cuda = (embedded.INT8, embedded.FP16) if is_embedded else [Path(source)] * 2
    if not for_cpu.is_file():
        known = ", ".join([embedded.NAME, *SHA256_BY_NAME])
        raise UnknownModelError(f"no model {source}; expected {known}, an ONNX file or an hf: name")
    card = identify(for_cpu, hints)

    why = ""
    if device != "cpu":
        gpu = "TensorRT" if device == "tensorrt" else "CUDA"
        try:
            cuda_runtime.start(placement.gpu)
            cuda_card = identify(for_cuda, hints) if is_embedded else card
            if cuda_card.precision == "int8":
                raise DeviceError(f"{for_cuda.name} is int8, which is for the CPU; export fp16")
            cuda_card, backend = _on_gpu(for_cuda, cuda_card, placement)
            why = ", because it works here" if device == "auto" else ""
            return Pipeline(cuda_card, backend, f"{cuda_card.precision} on {gpu}{why}")
        except (DeviceError, ModelError) as error:
            if device != "auto":
                raise DeviceError(f"{gpu} is unavailable: {error}") from error
            why = f", because {gpu} is unavailable: {error}"
    card, backend = _proven(CpuBackend, for_cpu, card, placement)
    return Pipeline(card, backend, f"{card.precision} on the CPU{why}")


def _on_gpu(path: Path, card: Card, placement: Placement) -> tuple[Card, Backend]:
    try:
        return _proven(CudaBackend, path, card, placement)
    except ModelError as error:  # A CUDA graph needs every node on the GPU, which not all allow.
        cause = str(error)
    proven = _proven(partial(CudaBackend, capture=False), path, card, placement)
    log.warning(
        "%s runs without CUDA graphs, which is slower. If some of its nodes were left to the CPU, "
        "an export with opset 21 or lower may cure that. The cause: %s", path, cause,
    )  # fmt: skip
    return proven


def _proven(
    build: Callable[[Path, Card, Placement], Backend], path: Path, card: Card, placement: Placement
) -> tuple[Card, Backend]:
    """A warm backend, and the card, whose batch is fixed at 1 if larger ones prove wrong."""
    backend, inputs = build(path, card, placement), checks.probes(card)
    with _naming(path):
        answers = [backend.run([each], alone=True)[0] for each in inputs]
        for answer in answers:
            checks.check_outputs(answer, card)
        backend.warm(inputs[0])
        # Our own exports had their batches checked, and a GPU's rounding must not overrule that.
        is_known = card.input_type == "uint8" and not backend.shares_cores
        is_free = not card.fixed_batch and backend.max_batch > 1
        if is_known or not is_free or checks.answers_each_row(backend, inputs, answers):
            return card, backend
    del backend  # On a GPU, the next one needs its memory.
    log.info("%s takes one image at a time: its batches could not be proved right", path)
    return _proven(build, path, card.model_copy(update={"fixed_batch": 1}), placement)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DeviceError:
        raise
    except ModelError as error:
        raise ModelError(f"{path} {error}") from None
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"{path} does not run: {error}") from None
