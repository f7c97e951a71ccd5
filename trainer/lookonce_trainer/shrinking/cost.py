"""Count the work that a network does for one image."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from lookonce_models.card import Card


def multiply_adds(network: nn.Module, card: Card) -> dict[nn.Conv2d, int]:
    """Each convolution's multiply-adds, at the card's size."""
    counts = {}

    def count(layer: nn.Conv2d, _: object, output: Tensor) -> None:
        counts[layer] = layer.weight.numel() * output[0, 0].numel()

    device = next(network.parameters()).device
    with ExitStack() as hooks, torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_hook(count))
        network(torch.zeros(1, card.height, card.width, 3, dtype=torch.uint8, device=device))
    return counts
