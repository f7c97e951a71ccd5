"""Turn an ONNX file into static int8 for ONNX Runtime, and measure what that changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lookonce_exporter import measuring
from lookonce_exporter.files import replacing, with_card
from lookonce_exporter.graph.quantiser import SHARES_IN_FLOAT, Quantiser
from lookonce_models.backends.backend import Placement
from lookonce_models.datasets import Dataset
from lookonce_models.errors import ModelError
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import load, open_network
from lookonce_models.pipeline import Pipeline

# Shares by which the detections change. Past the first, more layers are left in float.
MAX_USUAL_CHANGE, MAX_CHANGE = 0.25, 0.5


@dataclass(frozen=True)
class Measurement:
    milliseconds: float
    map: float | None


def requantise(
    source: Path, out: Path, hints: Hints, photos: Sequence[Path], dataset: Dataset | None
) -> tuple[Measurement, Measurement, float]:
    """Write the file in int8. Returns how it does before and after, and the share left in float."""
    quantiser = Quantiser(open_network(source, hints), measuring.unscored(photos, dataset))
    for share in SHARES_IN_FLOAT:
        model = quantiser.for_onnx_runtime(share)
        if (change := quantiser.change_in(model)) <= MAX_USUAL_CHANGE:
            break
    if change > MAX_CHANGE:
        raise ModelError(
            f"in int8 this network's detections change by {change:.0%}, even with half its layers "
            "in float; `lookonce optimize` also tries other sizes and runtimes"
        )

    def measure(pipeline: Pipeline) -> Measurement:
        accuracy = measuring.mean_ap(pipeline, dataset) if dataset else None
        return Measurement(measuring.milliseconds(pipeline, photos), accuracy)

    with replacing(out) as draft:
        draft.write_bytes(with_card(model, quantiser.card))
        before, after = (measure(load(each, Placement("cpu"), hints)) for each in (source, draft))
    return before, after, share
