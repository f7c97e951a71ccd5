"""The three networks of the YOLOv1 paper: convolutions, then fully connected layers."""

from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn

from lookonce_exporter.networks.layers import Normalise
from lookonce_models.card import Card

POOL = (0, 2, 2)
Table = Sequence[tuple[int, int, int]]

# Filters, kernel, stride.
DETECTION = [(1024, 3, 1), (1024, 3, 2), (1024, 3, 1), (1024, 3, 1)]
FULL = [
    (64, 7, 2), POOL,
    (192, 3, 1), POOL,
    (128, 1, 1), (256, 3, 1), (256, 1, 1), (512, 3, 1), POOL,
    *[(256, 1, 1), (512, 3, 1)] * 4, (512, 1, 1), (1024, 3, 1), POOL,
    *[(512, 1, 1), (1024, 3, 1)] * 2,
    *DETECTION,
]  # fmt: skip
FAST = [
    (16, 3, 1), POOL,
    (32, 3, 1), POOL,
    (64, 3, 1), POOL,
    (128, 3, 1), POOL,
    (256, 3, 1), POOL,
    (512, 3, 1), POOL,
    *[(1024, 3, 1)] * 3,
]  # fmt: skip
SLOPE = 0.1


class PaperYolo(nn.Module):
    """Maps uint8 [N, H, W, 3], at the card's size only, to [N, S, S, 5B + C]."""

    def __init__(self, card: Card, features: nn.Module, hidden: Sequence[int]) -> None:
        super().__init__()
        self.features = features
        self.output_shape = card.output_shape
        width = 1024 * (card.width // 64) * (card.height // 64)
        layers: list[nn.Module] = [nn.Flatten()]
        for units in hidden:
            layers += [nn.Linear(width, units), nn.LeakyReLU(SLOPE)]
            width = units
        self.connected = nn.Sequential(*layers, nn.Dropout(0.5))
        self.output = nn.Linear(width, torch.Size(card.output_shape).numel())

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self.output(self.connected(self.features(images)))
        return output.float().reshape(-1, *self.output_shape)


def full(card: Card, pretrained: bool) -> nn.Module:
    return PaperYolo(card, nn.Sequential(Normalise(), _convolutions(3, FULL)), [4096])


def fast(card: Card, pretrained: bool) -> nn.Module:
    return PaperYolo(card, nn.Sequential(Normalise(), _convolutions(3, FAST)), [256, 4096])


def vgg16(card: Card, pretrained: bool) -> nn.Module:
    vgg = timm.create_model("vgg16.tv_in1k", pretrained=pretrained)
    normalise = Normalise.for_timm(vgg)
    features = nn.Sequential(
        normalise, vgg.get_submodule("features"), _convolutions(512, DETECTION)
    )
    return PaperYolo(card, features, [4096])


def _convolutions(channels: int, table: Table) -> nn.Sequential:
    layers = nn.Sequential()
    for filters, kernel, stride in table:
        if not filters:
            layers.append(nn.MaxPool2d(kernel, stride))
            continue
        convolution = nn.Conv2d(channels, filters, kernel, stride, padding=kernel // 2)
        # With no normalisation, PyTorch's default would let the signal die out over 24 layers.
        nn.init.kaiming_normal_(convolution.weight, SLOPE)
        layers.extend([convolution, nn.LeakyReLU(SLOPE)])
        channels = filters
    return layers
