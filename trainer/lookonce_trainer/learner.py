"""A network in training, with its optimiser and the running average of its weights."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_trainer.grid import Predictors
from lookonce_trainer.losses import LOSSES, feature_loss
from lookonce_trainer.optimiser import Optimiser
from lookonce_trainer.precision import has_bf16, mixed_precision
from lookonce_trainer.recipe import Recipe

# The average looks back over about this share of the steps so far.
AVERAGE_SPAN = 0.04
TEACHER_WEIGHT = 8.0


class Learner:
    """Takes training steps, and keeps the running average of the weights.

    With a `teacher`, the network also learns to give that one's features.
    """

    def __init__(
        self,
        network: nn.Module,
        card: Card,
        recipe: Recipe,
        device: str,
        teacher: nn.Module | None = None,
    ) -> None:
        self._loss = LOSSES[recipe.loss_for(card)]
        self._boxes, self._device = card.layout[1], device

        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._teacher = teacher
        if teacher:
            teacher.to(device, memory_format=torch.channels_last).requires_grad_(False).eval()  # type: ignore[call-overload]
        backbone = None
        if isinstance(network, BackboneYolo) and recipe.start != "scratch":
            # Its normalisation keeps the statistics of pretraining: a batch's own cost accuracy.
            backbone = network.backbone.eval()
            # Edges and textures need no relearning, and cost the most to learn.
            for layer in network.early_layers():
                layer.requires_grad_(False)
        self.average: nn.Module = copy.deepcopy(self.network).requires_grad_(False).eval()
        self._optimiser = Optimiser(self.network, backbone, has_bf16(device))

    def learn(
        self, images: Tensor, objects: Tensor, rate: float, step: int, teacher_share: float
    ) -> dict[str, float]:
        """Take one step, and return the terms of its loss."""
        with mixed_precision(self._device):
            grid, terms = self._forward(images.to(self._device), teacher_share)
        if not grid.isfinite().all():
            raise ModelError(f"training diverged at step {step}; lower the learning rate")
        terms |= self._loss(Predictors.of(grid, self._boxes), objects.to(self._device))
        torch.autograd.backward(torch.stack(list(terms.values())).sum())
        self._optimiser.step(rate)

        current = self.network.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(current[name], 1 / (1 + AVERAGE_SPAN * step))
        return {name: term.item() for name, term in terms.items()}

    def _forward(self, images: Tensor, share: float) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, and any term of the loss that the teacher adds."""
        network, teacher = self.network, self._teacher
        if share and isinstance(network, BackboneYolo) and isinstance(teacher, BackboneYolo):
            features = network.neck(images)
            error = feature_loss(features, teacher.neck(images))
            return network.head(features), {"features": share * TEACHER_WEIGHT * error}
        return network(images), {}

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs, apart from the average."""
        parts = {"network": self.network.state_dict(), "optimiser": self._optimiser.state()}
        if self._teacher:
            parts["teacher"] = self._teacher.state_dict()
        return {f"{part}/{key}": each for part in parts for key, each in parts[part].items()}

    def restore(self, average: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
        self.average.load_state_dict(average)
        self.network.load_state_dict(part_of(state, "network"))
        self._optimiser.restore(part_of(state, "optimiser"))


def part_of(state: Mapping[str, Tensor], part: str) -> dict[str, Tensor]:
    names = (name for name in state if name.startswith(f"{part}/"))
    return {name.removeprefix(f"{part}/"): state[name] for name in names}
