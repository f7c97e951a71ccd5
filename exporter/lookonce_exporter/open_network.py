"""Open whatever `lookonce export` is given as a card and a PyTorch network."""

from pathlib import Path

import torch
from torch import nn

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.darknet import original
from lookonce_exporter.darknet.network import read_darknet, read_original
from lookonce_exporter.networks import building
from lookonce_models import embedded
from lookonce_models.card import Card
from lookonce_models.errors import UnknownModelError
from lookonce_models.labels import VOC, relabelled


def open_network(
    source: str, cfg: Path | None = None, labels: tuple[str, ...] | None = None
) -> tuple[Card, nn.Module]:
    path = Path(source)
    if source == original.NAME:
        card, network = read_original()
    elif source.startswith("hf:"):
        # transformers takes seconds to import.
        from lookonce_exporter.hub import download, read_detector

        card, network = read_detector(*download(source))
    elif path.is_file() and (cfg or path.suffix.lower() == ".weights"):
        card, network = read_darknet(path, cfg)
    elif path.is_file() or source == embedded.NAME:
        checkpoint = Checkpoint.load(source)
        card, network = checkpoint.card, checkpoint.network()
    elif building.is_network(source):
        torch.manual_seed(0)
        card = building.new_card(source, labels or VOC)
        network = building.build(card)
    else:
        raise UnknownModelError(
            f"no model {source}; expected a file, {embedded.NAME}, {original.NAME}, "
            f"hf:OWNER/REPO, {', '.join(building.PAPER)} or a timm backbone"
        )
    return relabelled(card, labels), network
