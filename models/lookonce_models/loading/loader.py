"""Choose a model's file, the form of its graph, and its device."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from lookonce_models import embedded
from lookonce_models.backends import cuda_runtime, openvino
from lookonce_models.backends.backend import CPU_DEVICES, Backend, Device, Placement, Source
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.backends.cuda import CudaBackend
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError, OptionError, UnknownModelError
from lookonce_models.families import family_of
from lookonce_models.loading import runtimes
from lookonce_models.loading.downloads import SHA256_BY_NAME, download
from lookonce_models.loading.identify import NO_HINTS, Hints, at_hinted_size, identify
from lookonce_models.loading.probes import agree, answer, probes
from lookonce_models.loading.proving import Network, proven
from lookonce_models.pipeline import Pipeline

log = logging.getLogger("lookonce")


def load(source: str | Path, placement: Placement, hints: Hints = NO_HINTS) -> Pipeline:
    """Open a model by its name or file, on the best device that `placement` allows."""
    device = placement.device
    if device not in get_args(Device):
        raise OptionError(f"device must be one of {', '.join(get_args(Device))}; got {device!r}")
    network, is_embedded = find_network(source, hints), source == embedded.NAME

    why = ""
    if device not in CPU_DEVICES and placement.tries_gpu:
        gpu = "TensorRT" if device == "tensorrt" else "CUDA"
        try:
            cuda_runtime.start(placement.gpu)
            for_gpu = open_network(embedded.FP16, hints) if is_embedded else network
            if for_gpu.card.precision == "int8":
                raise DeviceError(f"{for_gpu.path.name} is int8, which is for the CPU; export fp16")
            card, backend = _in_fp16(for_gpu, placement) or _on_gpu(for_gpu, placement)
            why = ", because it works here" if device == "auto" else ""
            return Pipeline(card, backend, f"{card.precision} on {gpu}{why}")
        except (DeviceError, ModelError) as error:
            if device != "auto":
                raise DeviceError(f"{gpu} is unavailable: {error}") from error
            why = f", because {gpu} is unavailable: {error}"
    if device == "auto" and not has_choice_of_runtime(source, network.card):
        placement = replace(placement, device="cpu")
    card, backend, runtime = runtimes.on_cpu(network, placement)
    return Pipeline(card, backend, f"{card.precision} on the CPU{why}{runtime and '; '}{runtime}")


def find_network(source: str | Path, hints: Hints) -> Network:
    """A model for the CPU, by its name or file."""
    if fetched := download(source):
        if fetched.family:
            hints = replace(hints, labels=fetched.labels, family=fetched.family)
        network = find_network(fetched.path, hints)
        # A file of ours has a name of its own.
        return (
            network.changed(name=fetched.name)
            if network.card.name == fetched.path.stem
            else network
        )
    path = embedded.INT8 if source == embedded.NAME else Path(source)
    if not path.is_file():
        known = ", ".join([embedded.NAME, *SHA256_BY_NAME])
        raise UnknownModelError(f"no model {source}; expected {known}, an ONNX file or an hf: name")
    return open_network(path, hints)


def has_choice_of_runtime(source: str | Path, card: Card | None = None) -> bool:
    """Whether `auto` tries OpenVINO, as far as is known: the card may not have been read yet.

    Our int8 files, such as the embedded one, are shaped for ONNX Runtime and gain nothing from it.
    """
    is_ours = (card.head, card.precision) == ("yolov1", "int8") if card else source == embedded.NAME
    return openvino.is_installed() and not is_ours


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
