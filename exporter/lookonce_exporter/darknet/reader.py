"""Open Darknet weights as a card and a PyTorch network."""

from pathlib import Path

from torch import nn

from lookonce_exporter.darknet import original
from lookonce_exporter.darknet.cfg import parse
from lookonce_exporter.darknet.network import DarknetNetwork
from lookonce_exporter.darknet.weights import Weights
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.utils.files import read_text


def read_darknet(path: Path, cfg: Path | None) -> tuple[Card, nn.Module]:
    weights = Weights.open(path)
    is_original = len(weights) == original.WEIGHT_COUNT
    if not cfg and not is_original:
        raise ModelError(
            f"{path} needs --cfg: it holds {len(weights):,} weights, "
            f"and only the released YOLOv1, with {original.WEIGHT_COUNT:,}, goes without"
        )
    sections = parse(read_text(cfg), str(cfg)) if cfg else original.sections()
    if is_original:
        original.mend(sections)
    network = DarknetNetwork(sections, weights)
    return network.card(path.stem), network


def read_original() -> tuple[Card, nn.Module]:
    network = DarknetNetwork(original.sections(), original.read_checkpoint(original.download()))
    trained_on = {"training_data": "PASCAL VOC 2007 and 2012, by the paper's authors"}
    return network.card(original.NAME).model_copy(update=trained_on), network
