"""Choose between ONNX Runtime and OpenVINO, for a model on the CPU."""

from functools import partial
from itertools import product
from time import process_time

from lookonce_models.backends.backend import Backend, Placement
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.backends.openvino import OpenVinoBackend
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError
from lookonce_models.loading.probes import MAX_ROUNDING_ERROR, agree, candidates, probes
from lookonce_models.loading.proving import Network, naming, proven
from lookonce_models.postprocess.detections import Detections

# A smaller gain may be noise, and is not worth OpenVINO's rounding and memory.
MIN_SPEED_UP = 1.1
# A larger mean error than this is a fault. By rounding int8 differently, YOLO26n had 0.08.
MAX_INT8_ERROR = 0.25
ONE_CORE = Placement(cores=1, max_batch=1)

# The last is the choice and its reason, in words.
Choice = tuple[Card, Backend, str]


def on_cpu(network: Network, placement: Placement) -> Choice:
    if network.card.strides and network.card.precision != "int8":
        from lookonce_models.loading.lightening import lightened  # Only this needs `onnx`.

        network = lightened(network)
    if placement.device == "cpu":
        return *proven(CpuBackend, network, placement), ""
    return (_on_openvino if placement.device == "openvino" else _on_the_faster)(network, placement)


def _on_the_faster(network: Network, placement: Placement) -> Choice:
    """OpenVINO if it is faster and detects the same, and else ONNX Runtime."""
    try:
        card, backend = proven(OpenVinoBackend, network, placement)
        agrees, ours, theirs = compare(network, backend)
        times = f"{1000 * theirs:.1f} ms for ONNX Runtime's {1000 * ours:.1f}"
        if ours < MIN_SPEED_UP * theirs:
            cause = f"OpenVINO is not clearly faster: it takes {times}"
        elif not agrees:
            cause = "OpenVINO's detections could not be shown to agree"
        else:
            return card, backend, f"OpenVINO, because it agrees, and takes {times}"
    except (DeviceError, ModelError) as error:
        cause = f"OpenVINO is unavailable: {error}"
    return *proven(CpuBackend, network, placement), f"ONNX Runtime, because {cause}"


def _on_openvino(network: Network, placement: Placement) -> Choice:
    """OpenVINO, kept to float32 unless its faster arithmetic detects the same."""
    try:
        card, backend = proven(OpenVinoBackend, network, placement)
        if compare(network, backend)[0]:
            return card, backend, "OpenVINO"
        card, backend = proven(partial(OpenVinoBackend, exact=True), network, placement)
        agrees = compare(network, backend, MAX_INT8_ERROR)[0]
        # With no boxes to compare, float32 can be trusted, but runtimes differ in their int8.
        if agrees is False or (agrees is None and card.precision == "int8"):
            raise DeviceError(
                f"its detections with {network.path} could not be shown to agree with "
                "ONNX Runtime's; use the device `cpu`"
            )
    except DeviceError as error:
        raise DeviceError(f"OpenVINO is unavailable: {error}") from error
    why = "OpenVINO, kept to fp32, because its detections could not be shown to agree"
    return card, backend, why


def compare(
    network: Network, openvino: Backend, max_error: float = MAX_ROUNDING_ERROR
) -> tuple[bool | None, float, float]:
    """Whether the two agree, and the seconds that ONNX Runtime and OpenVINO take on one core."""
    card, backends = network.card, [network.on(CpuBackend, ONE_CORE), openvino]
    answers: dict[Backend, list[Detections]] = {backend: [] for backend in backends}
    seconds = dict.fromkeys(backends, float("inf"))
    with naming(network.path):
        # In turns and by CPU time, so that a busy machine favours neither.
        for tensors, backend in product(probes(card), backends):
            began = process_time()
            [outputs] = backend.run([tensors])
            seconds[backend] = min(seconds[backend], process_time() - began)
            answers[backend].append(candidates(outputs, card))
    ours, theirs = seconds.values()
    expected, actual = answers.values()
    return agree(actual, expected, max_error=max_error), ours, theirs
