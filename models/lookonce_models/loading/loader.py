"""Choose a model's file and device, and prove on made-up images that the two work together."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self, get_args

import numpy as np
from numpy.linalg import norm

from lookonce_models import embedded
from lookonce_models.backends import cuda_runtime
from lookonce_models.backends.backend import Backend, Device, Placement, Source
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.backends.cuda import CudaBackend
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError, OptionError, UnknownModelError
from lookonce_models.families import family_of
from lookonce_models.families.family import are_fractions
from lookonce_models.loading.downloads import SHA256_BY_NAME, download
from lookonce_models.loading.identify import NO_HINTS, Hints, at_hinted_size, identify
from lookonce_models.loading.probes import agree, answer, candidates, probes
from lookonce_models.pipeline import Pipeline, check_scores
from lookonce_models.postprocess.boxes import corner
from lookonce_models.utils.arrays import Tensor, Tensors

# A row of a batch may stray by this share of the way to another input's answer.
ROW_SLACK = 0.2

Build = Callable[[Source, Card, Placement], Backend]

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Network:
    """A graph to run, with its card, and the file that it came from."""

    path: Path
    source: Source
    card: Card

    def changed(self, **fields: object) -> Self:
        """The same graph, with these fields on its card."""
        return replace(self, card=self.card.model_copy(update=fields))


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
    network = open_network(for_cpu, hints)

    why = ""
    if device != "cpu":
        gpu = "TensorRT" if device == "tensorrt" else "CUDA"
        try:
            cuda_runtime.start(placement.gpu)
            for_gpu = open_network(for_cuda, hints) if is_embedded else network
            if for_gpu.card.precision == "int8":
                raise DeviceError(f"{for_cuda.name} is int8, which is for the CPU; export fp16")
            card, backend = _in_fp16(for_gpu, placement) or _on_gpu(for_gpu, placement)
            why = ", because it works here" if device == "auto" else ""
            return Pipeline(card, backend, f"{card.precision} on {gpu}{why}")
        except (DeviceError, ModelError) as error:
            if device != "auto":
                raise DeviceError(f"{gpu} is unavailable: {error}") from error
            why = f", because {gpu} is unavailable: {error}"
    card, backend = proven(CpuBackend, network, placement)
    return Pipeline(card, backend, f"{card.precision} on the CPU{why}")


def open_network(path: Path, hints: Hints) -> Network:
    """The file's graph at the size that `hints` asks for, rewritten if it is a YOLO that can be."""
    card = identify(path, replace(hints, size=None))
    source: Source = path
    if family_of(card).cut_head:
        from lookonce_models.loading.rewriting import rewrite  # Only this needs `onnx`.

        try:
            model, card = rewrite(path, card)
            source = model.SerializeToString()
            log.info("Rewrote %s in memory: it ends at its head, and takes any size", path)
        except ModelError as error:
            log.info("%s runs unchanged: %s", path, error)
    return Network(path, source, at_hinted_size(card, hints))


def _in_fp16(network: Network, placement: Placement) -> tuple[Card, Backend] | None:
    """A rewritten graph on the GPU in fp16, if it detects there what it does on the CPU."""
    if not network.card.strides:
        return None
    from lookonce_models.loading.rewriting import in_fp16

    halved = replace(network.changed(precision="fp16"), source=in_fp16(network.source))
    cause = "its detections differ in fp16"
    try:
        card, backend = _on_gpu(halved, placement)
        exact = CpuBackend(network.source, card, Placement(cores=1, max_batch=1))
        if agree(*([answer(on, card, each) for each in probes(card)] for on in (backend, exact))):
            return card, backend
    except ModelError as error:
        cause = str(error)
    log.warning("%s runs in fp32, which is slower: %s", network.path, cause)
    return None


def _on_gpu(network: Network, placement: Placement) -> tuple[Card, Backend]:
    try:
        return proven(CudaBackend, network, placement)
    except ModelError as error:  # A CUDA graph needs every node on the GPU, which not all allow.
        cause = str(error)
    loaded = proven(partial(CudaBackend, capture=False), network, placement)
    log.warning(
        "%s runs without CUDA graphs, which is slower. If some of its nodes were left to the CPU, "
        "an export with opset 21 or lower may cure that. The cause: %s", network.path, cause,
    )  # fmt: skip
    return loaded


def proven(build: Build, network: Network, placement: Placement) -> tuple[Card, Backend]:
    """A warm backend, and the card, whose batch is fixed at 1 if larger ones prove wrong."""
    card = network.card
    backend, inputs = build(network.source, card, placement), probes(card)
    with _naming(network.path):
        answers = [backend.run([each], alone=True)[0] for each in inputs]
        for outputs in answers:
            _check_outputs(outputs, card)
        backend.warm(inputs[0])
        # Our exports and rewrites had their batches checked, and a GPU's rounding must not
        # overrule that.
        is_known = card.strides or (card.input_type == "uint8" and not backend.shares_cores)
        is_free = not card.fixed_batch and backend.max_batch > 1
        if is_known or not is_free or _answers_each_row(backend, inputs, answers):
            return network.changed(trims_padding=backend.has_free_shape).card, backend
    del backend  # On a GPU, the next one needs its memory.
    log.info("%s takes one image at a time: its batches could not be proved right", network.path)
    return proven(build, network.changed(fixed_batch=1), placement)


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


def _check_outputs(outputs: Tensors, card: Card) -> None:
    """Raise if they would be misread. The message follows the file's name."""
    family = family_of(card)
    if family.count_classes(outputs, card) not in (None, len(card.labels)):
        shapes = ", ".join(str(list(each.shape)) for each in outputs.values())
        raise ModelError(
            f"returns {shapes}, which is not what a {card.head} model "
            f"of {len(card.labels)} classes returns at {card.width}×{card.height}"
        )
    if not all(np.isfinite(each).all() for each in outputs.values()):
        raise ModelError("returns values that are not finite")
    found = candidates(outputs, card)
    check_scores(found)
    pixels = np.abs(found.xyxy * corner(card.width, card.height))
    if card.grid is None and are_fractions(pixels):  # A YOLOv1's are meant as fractions.
        raise ModelError("returns boxes in fractions of the image; expected pixels")


def _answers_each_row(backend: Backend, inputs: list[Tensors], answers: list[Tensors]) -> bool:
    """Whether each row of the largest batch gets the answer that its input got alone."""
    # Sorted, because rounding may reorder a list of the best boxes.
    alone = np.sort([_flat(answer) for answer in answers])
    if not alone.any(axis=1).all():
        return False  # A row that was never filled would look the same.
    order = [row % len(inputs) for row in range(backend.max_batch)]
    try:
        batch = backend.run([inputs[index] for index in order])
        distances = [norm(alone - np.sort(_flat(row)), axis=1) for row in batch]
    except Exception:  # ORT's errors share no closer base class.
        return False
    return all(
        each[index] <= ROW_SLACK * np.delete(each, index).min()
        for index, each in zip(order, distances, strict=True)
    )


def _flat(outputs: Tensors) -> Tensor:
    return np.concatenate([tensor.ravel() for tensor in outputs.values()])
