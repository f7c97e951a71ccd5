"""Turn another tool's ONNX file into static int8, and measure what that changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx

from lookonce_client.options import Options
from lookonce_exporter.files import replacing, with_checksum
from lookonce_exporter.graph import agreement, calibration, precision
from lookonce_exporter.timing import best_ms
from lookonce_models.datasets import Dataset
from lookonce_models.detector import Detector
from lookonce_models.errors import ModelError
from lookonce_models.evaluation.runner import evaluate
from lookonce_models.loading import graphs
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import open_network
from lookonce_models.loading.probes import probes

# The first opset whose DequantizeLinear has a scale for each channel.
PER_CHANNEL_OPSET = 13
CHECKED_PHOTOS, MAX_CHANGE = 8, 0.5


@dataclass(frozen=True)
class Measurement:
    milliseconds: float
    map: float | None


def requantise(
    source: Path, out: Path, hints: Hints, photos: Sequence[Path], dataset: Dataset | None
) -> tuple[Measurement, Measurement]:
    """Write the file in int8, and return how it does on the CPU before and after."""
    network = open_network(source, hints)
    card = network.card
    if card.precision == "int8":
        raise ModelError(f"{source} is int8 already; start from its fp32 or fp16 export")
    model = graphs.read(network.source)
    graphs.widen(model.graph)
    if max(each.version for each in model.opset_import) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    input_type = card.input_type.replace("16", "32")
    card = card.model_copy(update={"precision": "int8", "input_type": input_type})

    model = precision.to_int8(model, calibration.inputs_from(photos, card), card.fixed_batch or 1)
    kept = {each.key: each.value for each in model.metadata_props}  # It holds the licence.
    onnx.helper.set_model_props(model, kept | card.metadata)
    with replacing(out) as draft:
        draft.write_bytes(with_checksum(model))
        before = Detector(
            source, device="cpu", size=hints.size, family=hints.family, labels=hints.labels
        )
        after = Detector(draft, device="cpu")
        _check(before, after, photos[:CHECKED_PHOTOS])
        return _measure(before, dataset), _measure(after, dataset)


def _check(before: Detector, after: Detector, photos: Sequence[Path]) -> None:
    """Some networks do not survive int8."""
    actual, expected = (
        [row for photo in photos for row in each.pipeline.run(photo, Options()).outputs]
        for each in (after, before)
    )
    difference = agreement.in_detections(actual, expected, after.card) or 0
    if difference > MAX_CHANGE:
        raise ModelError(f"in int8 this network's detections change by {difference:.0%}")


def _measure(detector: Detector, dataset: Dataset | None) -> Measurement:
    run = partial(detector.backend.run, probes(detector.card)[:1], alone=True)
    return Measurement(
        best_ms(run, repeats=20), evaluate(detector, dataset).map if dataset else None
    )
