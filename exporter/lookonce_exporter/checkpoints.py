"""Checkpoints: safetensors files, so that opening one never runs code."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from lookonce_exporter.files import replacing
from lookonce_exporter.networks import building, shrunk
from lookonce_models import embedded
from lookonce_models.card import METADATA_KEY, Card
from lookonce_models.errors import ModelError, UnknownModelError
from lookonce_models.loading import checksum
from lookonce_models.loading.other_formats import advice_for

TRAINING = "training/"


@dataclass(frozen=True)
class Checkpoint:
    """A network's weights and card. The rest is what a training run needs to go on."""

    card: Card
    weights: Mapping[str, Tensor]
    training_tensors: Mapping[str, Tensor] = field(default_factory=dict)
    training_record: str = ""

    @classmethod
    def load(cls, source: str | Path) -> Self:
        path = embedded.CHECKPOINT if source == embedded.NAME else Path(source)
        if not path.is_file():
            raise UnknownModelError(f"no checkpoint {source}")
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        except SafetensorError as error:
            advice = "" if path.suffix == ".safetensors" else advice_for(path)
            raise ModelError(
                f"{path} is not a safetensors checkpoint ({error}); pickled files are never opened"
                f"{advice and '. '}{advice}"
            ) from None
        card = Card.from_metadata(metadata, path)
        checksum.verify(path, metadata, lambda: _digest(tensors, metadata))
        training = [name for name in tensors if name.startswith(TRAINING)]
        state = {name.removeprefix(TRAINING): tensors.pop(name) for name in training}
        return cls(card, tensors, state, metadata.get("training", ""))

    def save(self, path: Path) -> None:
        state = {TRAINING + name: tensor for name, tensor in self.training_tensors.items()}
        tensors = {name: each.contiguous() for name, each in {**self.weights, **state}.items()}
        metadata = self.card.metadata | {"training": self.training_record}
        metadata[checksum.KEY] = _digest(tensors, metadata)
        with replacing(path) as draft:
            draft.write_bytes(save(tensors, metadata))

    def network(self) -> nn.Module:
        network = building.build(self.card)
        try:
            shrunk.reshape_for(network, self.weights)
            network.load_state_dict(self.weights)
        except (AttributeError, RuntimeError) as error:
            raise ModelError(f"the weights do not fit {self.card.network}: {error}") from None
        return network.eval()


def _digest(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    """Covers the card, the training record, and the tensors in the order of their names."""
    digest = hashlib.sha256((metadata[METADATA_KEY] + metadata.get("training", "")).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
