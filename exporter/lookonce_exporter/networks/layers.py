"""Building blocks that the networks share."""

from typing import Any, Self

import torch
from timm.data.config import resolve_model_data_config
from timm.layers.conv2d_same import Conv2dSame
from timm.layers.padding import pad_same_arg
from torch import Tensor, nn


class Normalise(nn.Module):
    """Maps uint8 [N, H, W, 3] to floats [N, 3, H, W].

    One whole mean and one spread serve all channels, so int8 can take the pixels as they are.
    """

    def __init__(self, mean: int = 0, spread: float = 255) -> None:
        super().__init__()
        self.mean, self.spread = mean, spread

    @classmethod
    def for_timm(cls, backbone: nn.Module) -> Self:
        """The normalisation that a timm backbone needs.

        Also rewrite the backbone's first layer, which expects a mean and spread by channel.
        """
        config = resolve_model_data_config(backbone)
        means, spreads = (255 * torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
        normalise = cls(round(means.mean().item()), spreads.mean().item())

        layers = list(backbone.modules())
        first = next(layer for layer in layers if isinstance(layer, nn.Conv2d))
        norm = next((layer for layer in layers if isinstance(layer, nn.BatchNorm2d)), None)
        with torch.no_grad():
            shift = (first.weight * (normalise.mean - means) / spreads).sum(dim=(1, 2, 3))
            first.weight.mul_(normalise.spread / spreads)
            if first.bias is not None:
                first.bias.add_(shift)
            elif norm and norm.running_mean is not None:
                norm.running_mean.sub_(shift)
        return normalise

    def forward(self, images: Tensor) -> Tensor:
        # TensorRT takes uint8 only straight into a cast.
        return (images.float().permute(0, 3, 1, 2) - self.mean) / self.spread


class EvenlyPadded(nn.Conv2d):
    """TensorFlow's "same" padding as constants, for sides that are multiples of the stride.

    timm works it out from each input's size, and tracing that arithmetic does not finish.
    """

    @classmethod
    def replace_in(cls, backbone: nn.Module) -> None:
        """Put one in the place of each of timm's, with the same parameters."""
        for name, old in list(backbone.named_modules()):
            if isinstance(old, Conv2dSame):
                shapes: list[Any] = [old.kernel_size, old.stride, 0, old.dilation, old.groups]
                new = cls(old.in_channels, old.out_channels, *shapes)
                new.weight, new.bias = old.weight, old.bias
                backbone.set_submodule(name, new)

    def forward(self, input: Tensor) -> Tensor:
        shapes = (self.stride, self.kernel_size, self.stride, self.dilation)
        return super().forward(nn.functional.pad(input, pad_same_arg(*map(list, shapes))))


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU, which int8 runs as one step."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Bottleneck(nn.Module):
    """A residual block that widens each cell's view by one cell on every side."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // 2
        self.branch = nn.Sequential(
            convolution(channels, narrow, 1),
            convolution(narrow, narrow, 3),
            convolution(narrow, channels, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        refined: Tensor = features + self.branch(features)
        return refined
