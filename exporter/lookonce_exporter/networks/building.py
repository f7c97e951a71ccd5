"""Build a network by name."""

import timm
from torch import nn

from lookonce_exporter.networks import paper
from lookonce_exporter.networks.backbone import CELL_PIXELS, BackboneYolo
from lookonce_models.card import Card
from lookonce_models.errors import ModelError, OptionError, UnknownModelError

PAPER = {"yolov1": paper.full, "fast-yolo": paper.fast, "yolov1-vgg16": paper.vgg16}


def is_network(name: str) -> bool:
    return name in PAPER or timm.is_model(name)


def new_card(network: str, labels: tuple[str, ...], size: int = 448, boxes: int = 2) -> Card:
    if size <= 0 or size % CELL_PIXELS:
        raise OptionError(f"size must be a multiple of {CELL_PIXELS}; got {size}")
    return Card(
        name=network if network in PAPER else f"yolov1-{network.partition('.')[0]}",
        labels=labels,
        network=network,
        width=size,
        height=size,
        size_step=None if network in PAPER else CELL_PIXELS,
        grid=size // CELL_PIXELS,
        boxes=boxes,
        trained=False,
    )


def build(card: Card, *, pretrained: bool = False) -> nn.Module:
    """The card's network. Only a timm backbone, if `pretrained`, has other than random weights."""
    if not is_network(card.network):
        raise UnknownModelError(
            f"no network {card.network}; expected {', '.join(PAPER)} or a timm backbone"
        )
    try:
        if card.network in PAPER:
            return PAPER[card.network](card, pretrained)
        return BackboneYolo(card.network, card.layout[1], len(card.labels), pretrained)
    except (OSError, RuntimeError) as error:
        raise ModelError(f"cannot build {card.network}: {error}") from None
