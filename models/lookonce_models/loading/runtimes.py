"""Choose between ONNX Runtime and OpenVINO, for a model on the CPU."""

from functools import partial
from itertools import product
from time import perf_counter

from lookonce_models.backends.backend import Backend, Placement
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.backends.openvino import OpenVinoBackend
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError
from lookonce_models.loading.probes import agree, candidates, probes
from lookonce_models.loading.proving import Network, naming, proven
from lookonce_models.postprocess.detections import Detections

# A smaller gain may be noise, and is not worth OpenVINO's rounding and memory.
MIN_SPEED_UP = 1.1

# The last is the choice and its reason, in words.
Choice = tuple[Card, Backend, str]


def on_cpu(network: Network, placement: Placement) -> Choice:
    if placement.device == "cpu":
        return *proven(CpuBackend, network, placement), ""
    return (_on_openvino if placement.device == "openvino" else _on_the_faster)(network, placement)


def _on_the_faster(network: Network, placement: Placement) -> Choice:
    """OpenVINO if it is faster and detects the same, and else ONNX Runtime."""
    try:
        agrees, ours, theirs = compare(network)
        times = f"{1000 * theirs:.1f} ms for ONNX Runtime's {1000 * ours:.1f}"
        if ours < MIN_SPEED_UP * theirs:
            cause = f"OpenVINO is not clearly faster: it takes {times}"
        elif not agrees:
            cause = "OpenVINO's detections could not be shown to agree"
        else:
            why = f"OpenVINO, because it agrees, and takes {times}"
            return *proven(OpenVinoBackend, network, placement), why
    except (DeviceError, ModelError) as error:
        cause = f"OpenVINO is unavailable: {error}"
    return *proven(CpuBackend, network, placement), f"ONNX Runtime, because {cause}"


def _on_openvino(network: Network, placement: Placement) -> Choice:
    """OpenVINO in any case, but kept to float32 unless its faster arithmetic detects the same."""
    try:
        agrees, *_ = compare(network)
        loaded = proven(partial(OpenVinoBackend, exact=not agrees), network, placement)
    except DeviceError as error:
        raise DeviceError(f"OpenVINO is unavailable: {error}") from error
    caveat = "" if agrees else ", kept to fp32, because its detections could not be shown to agree"
    return *loaded, f"OpenVINO{caveat}"


def compare(network: Network) -> tuple[bool, float, float]:
    """Whether the two agree, and the seconds that ONNX Runtime and OpenVINO take on one core."""
    card, one_core = network.card, Placement(cores=1, max_batch=1)
    backends = [build(network.source, card, one_core) for build in (CpuBackend, OpenVinoBackend)]
    answers: dict[Backend, list[Detections]] = {backend: [] for backend in backends}
    seconds = dict.fromkeys(backends, float("inf"))
    with naming(network.path):
        # In turns, so that a machine whose load changes favours neither.
        for tensors, backend in product(probes(card), backends):
            began = perf_counter()
            [outputs] = backend.run([tensors])
            seconds[backend] = min(seconds[backend], perf_counter() - began)
            answers[backend].append(candidates(outputs, card))
    ours, theirs = seconds.values()
    return agree(*answers.values()), ours, theirs
