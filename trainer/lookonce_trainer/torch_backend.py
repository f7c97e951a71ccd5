"""Run a network that is still in PyTorch through the serving pipeline, to score it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from lookonce_exporter.graph.tracing import INPUT, OUTPUT
from lookonce_models.backends.backend import Backend
from lookonce_models.utils.arrays import Tensors
from lookonce_trainer.precision import mixed_precision


class TorchBackend(Backend):
    provider, concurrency, max_batch = "PyTorch", 1, 1

    def __init__(self, network: nn.Module, device: str) -> None:
        self._network, self._device = network, device

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        images = torch.from_numpy(np.stack([each[INPUT] for each in inputs])).to(self._device)
        with torch.inference_mode(), mixed_precision(self._device):
            return [{OUTPUT: grid} for grid in self._network(images).cpu().numpy()]
