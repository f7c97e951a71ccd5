"""The cheaper layers that `lookonce train --shrink` and `--light-stem` put into a network."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lookonce_exporter.networks.layers import convolution


@dataclass(frozen=True)
class StemPlan:
    """Which layers of a kind of backbone a light stem replaces, and with what."""

    replaced: tuple[str, ...]
    next_stage: str
    # Filters, kernel, stride. A last 1×1 layer gives as many channels as the old layers did.
    layers: tuple[tuple[int, int, int], ...]


RESNET_STEM = StemPlan(
    ("conv1", "bn1", "act1", "maxpool", "layer1"),
    "layer2",
    ((64, 7, 4), (32, 1, 1), (32, 3, 1), (48, 3, 1)),
)
MOBILENET_STEM = StemPlan(("conv_stem", "bn1", "act1", "blocks.0"), "blocks.1", ((32, 7, 4),))


class Factorised(nn.Module):
    """A k×k convolution as a k×1 one down to `rank` channels, and then a 1×k one."""

    def __init__(self, dense: nn.Conv2d, rank: int) -> None:
        super().__init__()
        kernel, stride, padding = dense.kernel_size[0], dense.stride[0], int(dense.padding[0])
        self.vertical = nn.Conv2d(
            dense.in_channels, rank, (kernel, 1), (stride, 1), (padding, 0), bias=False
        )
        self.horizontal = nn.Conv2d(
            rank, dense.out_channels, (1, kernel), (1, stride), (0, padding), bias=False
        )
        self.horizontal.bias = dense.bias

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.horizontal(self.vertical(features))
        return output

    def dense(self) -> nn.Conv2d:
        """The k×k convolution that gives the same output."""
        first, second = self.vertical, self.horizontal
        kernel, stride, padding = first.kernel_size[0], first.stride[0], int(first.padding[0])
        dense = nn.Conv2d(first.in_channels, second.out_channels, kernel, stride, padding)
        weight = torch.einsum("orx,riy->oiyx", second.weight[:, :, 0], first.weight[..., 0])
        dense.weight, dense.bias = nn.Parameter(weight.detach()), second.bias
        return dense


class LightStem(nn.Module):
    """Stands in for a backbone's layers up to stride 4, with nothing computed at stride 2."""

    def __init__(self, plan: StemPlan, outputs: int) -> None:
        super().__init__()
        self.plan, self.light, channels = plan, nn.Sequential(), 3
        for filters, kernel, stride in [*plan.layers, (outputs, 1, 1)]:
            self.light.append(convolution(channels, filters, kernel, stride))
            channels = filters

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.light(pixels)
        return features

    def install(self, backbone: nn.Module) -> None:
        first, *others = self.plan.replaced
        backbone.set_submodule(first, self)
        for name in others:
            backbone.set_submodule(name, nn.Identity())


def reshape_for(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Give a newly built network the cheaper layers that `weights` were saved from."""
    last_layers = {
        f"backbone.{plan.replaced[0]}.light.{len(plan.layers)}.0.weight": plan
        for plan in (RESNET_STEM, MOBILENET_STEM)
    }
    for name, weight in weights.items():
        if name in last_layers:
            LightStem(last_layers[name], len(weight)).install(network.get_submodule("backbone"))
        elif name.endswith(".vertical.weight"):
            place = name.removesuffix(".vertical.weight")
            if isinstance(dense := network.get_submodule(place), nn.Conv2d):
                network.set_submodule(place, Factorised(dense, len(weight)))
