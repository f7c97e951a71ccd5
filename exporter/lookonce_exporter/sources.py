"""Export whatever `lookonce export` is given."""

from pathlib import Path

import onnx
import torch
from torch import nn

from lookonce_exporter import networks
from lookonce_exporter.calibration import photos_in
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.export import Exporter
from lookonce_models import embedded
from lookonce_models.card import Card, Precision
from lookonce_models.errors import OptionError, UnknownModelError
from lookonce_models.labels import VOC, read_labels, relabelled


def export_source(
    source: str,
    out: Path,
    precision: Precision,
    *,
    calibration: Path | None = None,
    labels: Path | None = None,
    random_weights: bool = False,
) -> float:
    """Return the file's relative difference from PyTorch."""
    if out.exists() and Path(source).exists() and out.samefile(source):
        raise OptionError(f"--out would overwrite {source}")
    names = read_labels(labels) if labels else None
    card, network = _open(source, names)
    if not card.trained and not random_weights:
        raise OptionError(
            f"{source} has no trained weights, so it would detect nothing. "
            "Train it with `lookonce train`, or pass --random-weights to export it for timing"
        )
    exporter = Exporter(
        network, relabelled(card, names), photos_in(calibration) if calibration else ()
    )
    if source == embedded.NAME and precision == "int8" and not calibration:
        return exporter.write(onnx.load(embedded.INT8), out, precision)  # Calibrated already.
    return exporter.export(out, precision)


def _open(source: str, labels: tuple[str, ...] | None) -> tuple[Card, nn.Module]:
    if source == embedded.NAME or Path(source).is_file():
        checkpoint = Checkpoint.load(source)
        return checkpoint.card, checkpoint.network()
    if not networks.is_network(source):
        raise UnknownModelError(
            f"no model {source}; expected '{embedded.NAME}', a checkpoint, "
            f"{', '.join(networks.PAPER)} or a timm backbone"
        )
    torch.manual_seed(0)
    card = networks.new_card(source, labels or VOC)
    return card, networks.build(card)
