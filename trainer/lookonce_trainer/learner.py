"""A network in training, with its optimiser and the running average of its weights."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lookonce_client.parallel import in_order
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_trainer.batches import Batch, Batches
from lookonce_trainer.grid import Predictors
from lookonce_trainer.losses import LOSSES, feature_loss, imitation_loss
from lookonce_trainer.optimiser import Optimiser
from lookonce_trainer.precision import has_bf16, mixed_precision

# The average looks back over about this share of the steps so far.
AVERAGE_SPAN = 0.04
FEATURE_WEIGHT, KEPT_FEATURE_WEIGHT = 8.0, 32.0
# The part of a checkpoint's state that holds the reference.
REFERENCE = "teacher"


@dataclass(frozen=True)
class Step:
    """A batch on the device, with the features and the output that a reference gives for it."""

    number: int
    images: Tensor
    objects: Tensor
    features: Tensor | None = None
    grid: Tensor | None = None


class Learner:
    """Takes training steps, and keeps the running average of the weights.

    With a `reference`, the network also learns to imitate that one.
    """

    def __init__(
        self,
        network: nn.Module,
        card: Card,
        batches: Batches,
        device: str,
        reference: Checkpoint | None = None,
    ) -> None:
        self.batches, recipe = batches, batches.recipe
        self._loss = LOSSES[recipe.loss_for(card)]
        self._boxes, self._device = card.layout[1], device

        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._reference: BackboneYolo | None = None
        if reference:
            frozen = reference.network().requires_grad_(False)
            self._reference = frozen.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        backbone = None
        if isinstance(network, BackboneYolo) and recipe.start != "scratch":
            backbone = network.backbone
            if not recipe.unfreeze:
                # It keeps the statistics of pretraining: a small batch's own cost accuracy.
                backbone.eval()
                # Edges and textures need no relearning, and cost the most to learn.
                for layer in network.early_layers():
                    layer.requires_grad_(False)
        if recipe.keep_classes:  # The old classes rely on the old statistics.
            network.eval()
        self.average: nn.Module = copy.deepcopy(self.network).requires_grad_(False).eval()
        self._averaged, self._current = map(_float_state, (self.average, self.network))
        self._optimiser = Optimiser(self.network, backbone, has_bf16(device))

    def steps(self, first: int) -> Iterator[Step]:
        """The rest of the run's steps."""
        numbers = range(first, self.batches.schedule.steps)
        batches = zip(numbers, self.batches.loader(numbers, self._device), strict=True)
        # A GPU runs the reference on the next batch while Python steps the optimiser.
        run = partial(in_order, threads=1) if self._device == "cuda" else map
        return run(self._prepare, batches)

    def _prepare(self, numbered: tuple[int, Batch]) -> Step:
        number, batch = numbered
        images, objects = (each.to(self._device, non_blocking=True) for each in batch)
        recipe, schedule = self.batches.recipe, self.batches.schedule
        imitates_output = recipe.distil or recipe.keep_classes
        if not self._reference or not (imitates_output or schedule.feature_share(number)):
            return Step(number, images, objects)
        with mixed_precision(self._device):
            features = self._reference.neck(images)
            grid = self._reference.head(features) if imitates_output else None
        return Step(number, images, objects, features, grid)

    def learn(self, step: Step) -> dict[str, float]:
        """Take one step, and return the terms of its loss."""
        with mixed_precision(self._device):
            grid, terms = self._forward(step)
        if not grid.isfinite().all():
            raise ModelError(f"training diverged at step {step.number}; lower the learning rate")
        predictors = Predictors.of(grid, self._boxes)
        terms |= self._loss(predictors, step.objects)
        if step.grid is not None:
            answers = Predictors.of(step.grid, self._boxes)
            terms["imitation"] = imitation_loss(predictors, answers, step.objects)
        values = torch.stack(list(terms.values()))
        torch.autograd.backward(values.sum())
        rate = self.batches.recipe.learning_rate * self.batches.schedule.rate(step.number)
        self._optimiser.step(rate)

        move_average = get_ema_multi_avg_fn(1 - 1 / (1 + AVERAGE_SPAN * step.number))
        move_average(self._averaged, self._current, None)
        return dict(zip(terms, values.tolist(), strict=True))

    def _forward(self, step: Step) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, and any term of the loss that the reference's features add."""
        network, recipe = self.network, self.batches.recipe
        if step.features is None or not isinstance(network, BackboneYolo):
            return network(step.images), {}
        features = network.neck(step.images)
        if recipe.keep_classes:  # Features are free to change on the data, but not elsewhere.
            rows, weight = slice(recipe.batch, None), KEPT_FEATURE_WEIGHT
        else:
            rows = slice(None)
            weight = FEATURE_WEIGHT * self.batches.schedule.feature_share(step.number)
        error = feature_loss(features[rows], step.features[rows])
        return network.head(features), {"features": weight * error}

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs, apart from the average."""
        parts = {"network": self.network.state_dict(), "optimiser": self._optimiser.state()}
        if self._reference:
            parts[REFERENCE] = self._reference.state_dict()
        return {f"{part}/{key}": each for part in parts for key, each in parts[part].items()}

    def restore(self, average: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
        self.average.load_state_dict(average)
        self.network.load_state_dict(part_of(state, "network"))
        self._optimiser.restore(part_of(state, "optimiser"))


def _float_state(network: nn.Module) -> list[Tensor]:
    return [each for each in network.state_dict().values() if each.is_floating_point()]


def part_of(state: Mapping[str, Tensor], part: str) -> dict[str, Tensor]:
    names = (name for name in state if name.startswith(f"{part}/"))
    return {name.removeprefix(f"{part}/"): state[name] for name in names}
