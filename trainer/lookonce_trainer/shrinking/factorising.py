"""Split convolutions in two, each at the rank where its work is worth its cost."""

from bisect import bisect_left

import torch
from torch import nn

from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_exporter.networks.shrunk import Factorised
from lookonce_models.card import Card
from lookonce_trainer.batches import Batches
from lookonce_trainer.shrinking.cost import multiply_adds
from lookonce_trainer.shrinking.sensitivity import Sensitivity, measure

# ONNX Runtime's int8 kernels work on this many channels at once.
RANK_STEP = 16


class Decomposition:
    """A kernel's singular vectors, in the order of what they mean to the loss."""

    def __init__(self, layer: nn.Conv2d, sensitivity: Sensitivity, cost: int) -> None:
        self._layer = layer
        outer, inner = sensitivity.roots()
        matrix = layer.weight.detach().double().permute(0, 3, 1, 2).flatten(2).flatten(0, 1)
        left, values, right = torch.linalg.svd(outer.T @ matrix @ inner, full_matrices=False)
        self._left = torch.linalg.solve(outer.T, left) * values
        self._right = torch.linalg.solve(inner, right, left=False)

        # For each rank, the rise in the loss and the multiply-adds. None leaves the layer whole.
        self.choices: dict[int | None, tuple[float, int]] = {None: (0, cost)}
        for rank in range(RANK_STEP, len(values), RANK_STEP):
            self.choices[rank] = values[rank:].square().sum().item(), rank * _rank_cost(layer, cost)

    def best_rank(self, price: float) -> int | None:
        """`price` is the rise in the loss that is worth one multiply-add."""
        totals = {rank: loss + price * cost for rank, (loss, cost) in self.choices.items()}
        return min(totals, key=totals.__getitem__)

    def at_rank(self, rank: int) -> Factorised:
        pair, kernel = Factorised(self._layer, rank), self._layer.kernel_size[0]
        norms = self._right[:rank].norm(dim=1)
        vertical, horizontal = self._right[:rank] / norms[:, None], self._left[:, :rank] * norms
        with torch.no_grad():
            pair.vertical.weight.copy_(vertical.reshape(rank, -1, kernel, 1))
            pair.horizontal.weight.copy_(
                horizontal.reshape(-1, 1, kernel, rank).permute(0, 3, 1, 2)
            )
        return pair.to(self._layer.weight.device)


def factorise(
    network: BackboneYolo, card: Card, budget: float, batches: Batches, device: str
) -> None:
    """Bring the network down to `budget` multiply-adds."""
    costs, layers = _as_dense(network, card)
    names = {layer: name for name, layer in network.named_modules()}
    decompositions = {
        names[layer]: Decomposition(layer, sensitivity, costs.pop(layer))
        for layer, sensitivity in measure(network, layers, batches, device).items()
    }
    for name, rank in _ranks_within(budget - sum(costs.values()), decompositions).items():
        if rank:
            network.set_submodule(name, decompositions[name].at_rank(rank))


def least_multiply_adds(network: BackboneYolo, card: Card) -> int:
    """The smallest budget that `factorise` can meet. This too changes `network`."""
    costs, layers = _as_dense(network, card)
    lowest = {
        layer: min(costs[layer], RANK_STEP * _rank_cost(layer, costs[layer])) for layer in layers
    }
    return sum((costs | lowest).values())


def _as_dense(network: BackboneYolo, card: Card) -> tuple[dict[nn.Conv2d, int], list[nn.Conv2d]]:
    """Undo any earlier factorising. Return all layers' costs, and the layers that can be split."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Factorised):
            network.set_submodule(name, layer.dense())
    early = {layer for part in network.early_layers() for layer in part.modules()}
    costs = multiply_adds(network, card)
    return costs, [layer for layer in costs if layer not in early and _can_split(layer)]


def _rank_cost(layer: nn.Conv2d, dense_cost: int) -> int:
    """The vertical layer also runs on the columns that the horizontal one's stride then skips."""
    weights = layer.kernel_size[0] * (layer.in_channels * layer.stride[0] + layer.out_channels)
    return dense_cost // layer.weight.numel() * weights


def _can_split(layer: nn.Conv2d) -> bool:
    is_plain = type(layer) is nn.Conv2d and layer.groups == 1 and layer.dilation == (1, 1)
    return (
        is_plain
        and min(layer.weight.shape[:2]) >= RANK_STEP
        and layer.kernel_size[0] == layer.kernel_size[1] > 1
    )


def _ranks_within(budget: float, decompositions: dict[str, Decomposition]) -> dict[str, int | None]:
    """Raise the price of work until the layers' own best choices fit the budget."""

    def ranks_at(price: float) -> dict[str, int | None]:
        return {name: each.best_rank(price) for name, each in decompositions.items()}

    def fits(price: float) -> bool:
        ranks = ranks_at(price).items()
        return sum(decompositions[name].choices[rank][1] for name, rank in ranks) <= budget

    prices = [10 ** (step / 100) for step in range(-9000, 9000)]
    return ranks_at(prices[bisect_left(prices, True, key=fits)])
