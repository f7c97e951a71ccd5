"""Measure which changes to a convolution's kernel the loss would notice.

A kernel is taken as a matrix, from a column of its input (channel, y) to shares of a row of its
output (filter, x). Changing it by D then raises the loss by about |Gᵀ D A|², where A Aᵀ is the
covariance of the columns and G Gᵀ that of the rows' gradients (Martens and Grosse's K-FAC).
"""

from collections.abc import Iterable
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_models.utils.progress import progress
from lookonce_trainer.batches import Batches
from lookonce_trainer.grid import Predictors
from lookonce_trainer.losses import tuned_loss
from lookonce_trainer.precision import mixed_precision

IMAGES = 1024
# Directions that these images never took still count for this share of the average one.
DAMPING = 0.01


class Sensitivity:
    def __init__(self, layer: nn.Conv2d) -> None:
        self._kernel, self._stride = layer.kernel_size[0], layer.stride[0]
        self._padding = int(layer.padding[0])
        columns, rows = layer.in_channels * self._kernel, layer.out_channels * self._kernel
        self._inputs = layer.weight.new_zeros(columns, columns)
        self._gradients = layer.weight.new_zeros(rows, rows)
        self._positions = 0

    def roots(self) -> tuple[Tensor, Tensor]:
        """G and A."""
        return _root(self._gradients), _root(self._inputs / self._positions)

    def observe(self, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        padded = functional.pad(inputs[0].detach(), (0, 0, self._padding, self._padding))
        columns = padded.unfold(2, self._kernel, self._stride).permute(0, 2, 3, 1, 4)
        self._inputs += _scatter(columns)
        self._positions += columns.shape[:3].numel()
        output.register_hook(self._observe_gradient)

    def _observe_gradient(self, gradient: Tensor) -> None:
        count, filters, height, width = gradient.shape
        span = (width - 1) * self._stride + 1
        rows = gradient.new_zeros(count, height, span + self._kernel - 1, filters, self._kernel)
        for x in range(self._kernel):
            rows[:, :, x : x + span : self._stride, :, x] = gradient.permute(0, 2, 3, 1)
        self._gradients += _scatter(rows)


def measure(
    network: BackboneYolo, layers: Iterable[nn.Conv2d], batches: Batches, device: str
) -> dict[nn.Conv2d, Sensitivity]:
    sensitivities = {layer: Sensitivity(layer) for layer in layers}
    # The run's last batches are most like the images that will be served.
    steps = range(batches.schedule.steps)[-max(1, IMAGES // batches.recipe.batch) :]
    with ExitStack() as hooks:
        for layer, sensitivity in sensitivities.items():
            hooks.enter_context(layer.register_forward_hook(sensitivity.observe))
        for step in progress(steps, len(steps), "batch"):
            images, objects = batches[step]
            with mixed_precision(device):
                grid = network(images.to(device))
            terms = tuned_loss(Predictors.of(grid, network.boxes), objects.to(device))
            torch.autograd.backward(list(terms.values()))
    network.zero_grad()
    return sensitivities


def _scatter(vectors: Tensor) -> Tensor:
    """The sum of outer products over [N, H, W], of the last two axes taken as one."""
    flat = vectors.flatten(3).flatten(0, 2)
    return flat.T @ flat


def _root(covariance: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(covariance.double())
    # Rounding in bf16 can leave an eigenvalue below zero.
    damped = values.clamp(min=0) + DAMPING * values.mean() + 1e-30
    root: Tensor = vectors * damped.sqrt()
    return root
