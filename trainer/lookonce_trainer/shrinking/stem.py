"""Teach a light stem to give the features of a ResNet's early layers."""

import torch
from torch import Tensor, nn

from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_exporter.networks.shrunk import RESNET_EARLY_LAYERS, LightStem
from lookonce_models.utils.progress import progress
from lookonce_trainer.batches import Batches
from lookonce_trainer.losses import feature_loss
from lookonce_trainer.optimiser import Optimiser
from lookonce_trainer.precision import has_bf16, mixed_precision

MOST_STEPS, WARM_UP_STEPS, PEAK_RATE = 4000, 20, 0.03
# These layers see only a few dozen pixels at once, so a crop teaches as well as an image.
CROP = 96
# What the next stage makes of the features counts for more than the features themselves.
FEATURE_WEIGHT = 0.3


def light_stem_for(network: BackboneYolo, device: str) -> LightStem | None:
    """An untrained light stem, unless the backbone is no ResNet or has one already."""
    layers = dict(network.backbone.named_children())
    if tuple(layers)[:5] != RESNET_EARLY_LAYERS or isinstance(layers["conv1"], LightStem):
        return None
    features = nn.Sequential(*network.early_layers())(torch.zeros(1, 3, CROP, CROP, device=device))
    stem: LightStem = LightStem(features.shape[1]).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return stem


def distil_stem(stem: LightStem, network: BackboneYolo, batches: Batches, device: str) -> None:
    """Train `stem`, and then put it in the place of the network's early layers."""
    teacher = nn.Sequential(*network.early_layers())
    next_stage = network.backbone.get_submodule("layer2")
    optimiser = Optimiser(stem, None, has_bf16(device))

    network.requires_grad_(False)
    steps = min(batches.schedule.steps, MOST_STEPS)
    for step in progress(range(steps), steps, "stem step"):
        crops = network.normalise(_random_crops(batches[step][0]).to(device))
        with mixed_precision(device):
            target, features = teacher(crops), stem(crops)
            error = feature_loss(next_stage(features), next_stage(target))
        torch.autograd.backward(error + FEATURE_WEIGHT * feature_loss(features, target))
        optimiser.step(PEAK_RATE * min((step + 1) / WARM_UP_STEPS, 1, 2 * (1 - step / steps)))
    network.requires_grad_(True)
    stem.eval().install(network.backbone)


def _random_crops(images: Tensor) -> Tensor:
    top, left = torch.randint(max(1, images.shape[1] - CROP), (2,)).tolist()
    return images[:, top : top + CROP, left : left + CROP]
