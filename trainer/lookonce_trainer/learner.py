"""A network in training, with its optimiser and the running average of its weights."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lookonce_exporter.backbone import BackboneYolo
from lookonce_models.arrays import Floats, Pixels
from lookonce_models.card import Card
from lookonce_models.errors import ModelError, OptionError
from lookonce_trainer.grid import Predictors
from lookonce_trainer.losses import LOSSES
from lookonce_trainer.optimiser import Optimiser
from lookonce_trainer.recipe import Recipe

# The average looks back over about this share of the steps so far.
AVERAGE_SPAN = 0.04


class Learner:
    def __init__(self, network: nn.Module, card: Card, recipe: Recipe, device: str) -> None:
        has_backbone = isinstance(network, BackboneYolo)
        if recipe.loss == "tuned" and not has_backbone:
            raise OptionError(f"{card.network} has a linear output, so it needs the paper's loss")
        self._loss = LOSSES[recipe.loss or ("tuned" if has_backbone else "paper")]
        self._boxes, self._device = card.layout[1], device
        self._bf16 = _has_bf16(device)

        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        backbone = None
        if isinstance(network, BackboneYolo) and recipe.start != "scratch":
            # Its normalisation keeps the statistics of pretraining: a batch's own cost accuracy.
            backbone = network.backbone.eval()
            # Edges and textures need no relearning, and cost the most to learn.
            for layer in network.early_layers():
                layer.requires_grad_(False)
        self.average: nn.Module = copy.deepcopy(self.network).requires_grad_(False).eval()
        self._optimiser = Optimiser(self.network, backbone, self._bf16)

    def learn(self, pictures: Tensor, objects: Tensor, rate: float, step: int) -> dict[str, float]:
        """Take one step, and return the terms of its loss."""
        with torch.autocast(self._device, torch.bfloat16, enabled=self._bf16):
            grid = self.network(pictures.to(self._device))
        if not grid.isfinite().all():
            raise ModelError(f"training diverged at step {step}; lower the learning rate")
        terms = self._loss(Predictors.of(grid, self._boxes), objects.to(self._device))
        torch.autograd.backward(torch.stack(list(terms.values())).sum())
        self._optimiser.step(rate)

        current = self.network.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(current[name], 1 / (1 + AVERAGE_SPAN * step))
        return {name: term.item() for name, term in terms.items()}

    def predict(self, tensors: Sequence[Pixels]) -> Floats:
        with torch.inference_mode(), torch.autocast(self._device, torch.bfloat16, self._bf16):
            grid = self.average(torch.from_numpy(np.stack(tensors)).to(self._device))
        return np.asarray(grid.cpu())

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs, apart from the average."""
        parts = {"network": self.network.state_dict(), "optimiser": self._optimiser.state()}
        return {f"{part}/{key}": each for part in parts for key, each in parts[part].items()}

    def restore(self, average: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimiser": {}}
        for name, tensor in state.items():
            part, _, key = name.partition("/")
            parts[part][key] = tensor
        self.average.load_state_dict(average)
        self.network.load_state_dict(parts["network"])
        self._optimiser.restore(parts["optimiser"])


def _has_bf16(device: str) -> bool:
    """Emulated bf16 is several times slower than fp32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
