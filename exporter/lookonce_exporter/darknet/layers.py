"""Darknet's hidden layers. Each is built from its section, its input's shape and the weights."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookonce_exporter.darknet.cfg import Section
from lookonce_exporter.darknet.weights import Weights

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": lambda: nn.LeakyReLU(0.1),
    "relu": nn.ReLU,
    "logistic": nn.Sigmoid,
    "mish": nn.Mish,
    "swish": nn.SiLU,
}
# Darknet's GPU code, with which weights are trained. Its CPU code differs slightly.
EPSILON = 1e-5


def activation(section: Section, default: str = "logistic") -> nn.Module:
    name = section.text("activation", default)
    if name not in ACTIVATIONS:
        raise section.fault(
            f"has activation={name}; expected {', '.join(ACTIVATIONS)}", "activation"
        )
    return ACTIVATIONS[name]()


def convolutional(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    filters, size, groups = (section.count(key, 1) for key in ("filters", "size", "groups"))
    padding = section.count("padding", 0, least=0)
    padding = size // 2 if section.flag("pad") else padding
    stride = section.count("stride", 1)
    layer = nn.Conv2d(shape[0], filters, size, stride, padding, groups=groups, device="meta")
    scale, bias = _normalisation(section, weights.take(filters), weights)
    kernel = weights.take(*layer.weight.shape).mul_(scale.view(-1, 1, 1, 1))
    return nn.Sequential(_filled(layer, kernel, bias), activation(section))


def connected(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    inputs, outputs = shape.numel(), section.count("output", 1)
    bias = weights.take(outputs)
    matrix = (
        weights.take(inputs, outputs).T if weights.transposed else weights.take(outputs, inputs)
    )
    scale, bias = _normalisation(section, bias, weights)
    layer = _filled(nn.Linear(inputs, outputs, device="meta"), matrix.mul_(scale[:, None]), bias)
    return nn.Sequential(nn.Flatten(), layer, activation(section))


class Local(nn.Module):
    """Each place has filters of its own: a grouped convolution, with one group for each place."""

    def __init__(self, section: Section, shape: torch.Size, weights: Weights) -> None:
        super().__init__()
        channels, *sides = shape
        filters, size, stride = (section.count(key, 1) for key in ("filters", "size", "stride"))
        padding = section.count("pad", 0, least=0)
        if padding and (padding, size) != (1, 3):  # Darknet's own sizes disagree then.
            raise section.fault("can be padded only with pad=1 and size=3", "pad")
        rows, columns = ((side + 2 * padding - size) // stride + 1 for side in sides)
        places, patch = rows * columns, channels * size * size
        self.unfold = nn.Unfold(size, padding=padding, stride=stride)
        self.output_shape = (rows, columns, filters)
        bias = weights.take(filters, places).T.flatten()
        layer = nn.Conv2d(places * patch, places * filters, 1, groups=places, device="meta")
        self.convolution = _filled(layer, weights.take(*layer.weight.shape), bias)
        self.activation = activation(section)

    def forward(self, features: Tensor) -> Tensor:
        patches = self.unfold(features).transpose(1, 2).flatten(1)[..., None, None]
        output: Tensor = self.activation(self.convolution(patches))
        return output.reshape(-1, *self.output_shape).permute(0, 3, 1, 2)


def maxpool(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    stride = section.count("stride", 1)
    size = section.count("size", stride)
    padding = section.count("padding", size - 1, least=0)
    before = padding // 2
    # Darknet's odd pixel of padding is on the right and bottom; few windows ever reach it.
    if all(
        (side + padding - size) // stride == (side + 2 * before - size) // stride
        for side in shape[1:]
    ):
        return nn.MaxPool2d(size, stride, before)
    # A copy of the edge cannot change a maximum, and unlike minus infinity it suits int8.
    return nn.Sequential(nn.ReplicationPad2d((0, 1, 0, 1)), nn.MaxPool2d(size, stride, before))


def upsample(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    return nn.Upsample(scale_factor=section.count("stride", 2))


def dropout(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    return nn.Identity()


class Reorg(nn.Module):
    """Darknet's `[reorg]` layer.

    Not a plain space-to-depth: Darknet reads its input as if it had the output's proportions.
    """

    def __init__(self, section: Section, shape: torch.Size, weights: Weights) -> None:
        super().__init__()
        self.stride, self.shape = section.count("stride", 1), shape

    def forward(self, features: Tensor) -> Tensor:
        (channels, height, width), step = self.shape, self.stride
        blocks = features.reshape(-1, channels // step**2, height, step, width, step)
        gathered = blocks.permute(0, 3, 5, 1, 2, 4)
        return gathered.reshape(-1, channels * step**2, height // step, width // step)


class Route(nn.Module):
    def __init__(self, section: Section) -> None:
        super().__init__()
        self.groups, self.group = section.count("groups", 1), section.count("group_id", 0, least=0)

    def forward(self, *sources: Tensor) -> Tensor:
        parts = [
            source.unflatten(1, (self.groups, -1))[:, self.group] if self.groups > 1 else source
            for source in sources
        ]
        return torch.cat(parts, dim=1)


class Shortcut(nn.Module):
    def __init__(self, section: Section) -> None:
        super().__init__()
        self.activation = activation(section, "linear")

    def forward(self, features: Tensor, earlier: Tensor) -> Tensor:
        if features.shape[2:] != earlier.shape[2:]:
            raise ValueError("it joins layers of different sizes")
        if features.shape[1] != earlier.shape[1]:  # Darknet adds the channels that both have.
            earlier = functional.pad(earlier, (0, 0, 0, 0, 0, features.shape[1] - earlier.shape[1]))
        output: Tensor = self.activation(features + earlier)
        return output


def _normalisation(section: Section, bias: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
    """Batch normalisation as a scale for each filter, and the bias that goes with it."""
    if not section.flag("batch_normalize"):
        return torch.ones_like(bias), bias
    scale, mean, variance = weights.take(3, len(bias))
    scale = scale / (variance + EPSILON).sqrt()
    return scale, bias - mean * scale


def _filled(layer: nn.Module, weight: Tensor, bias: Tensor) -> nn.Module:
    layer.load_state_dict({"weight": weight.contiguous(), "bias": bias}, assign=True)
    return layer
