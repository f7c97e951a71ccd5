"""Teach a light stem to give the features of a backbone's early layers."""

import torch
from torch import Tensor, nn

from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_exporter.networks.shrunk import MOBILENET_STEM, RESNET_STEM, LightStem, StemPlan
from lookonce_models.utils.progress import progress
from lookonce_trainer.batches import Batches
from lookonce_trainer.losses import feature_loss
from lookonce_trainer.optimiser import Optimiser
from lookonce_trainer.precision import has_bf16, mixed_precision

MAX_CROPS, WARM_UP_STEPS, PEAK_RATE = 128_000, 20, 0.03
# These layers see only a few dozen pixels at once, so each image gives several crops.
CROP, CROPS_AN_IMAGE = 96, 4
# What the next stage makes of the features counts for more than the features themselves.
FEATURE_WEIGHT = 0.3


def light_stem_for(network: BackboneYolo, device: str) -> LightStem | None:
    """An untrained light stem, unless there is none for this backbone or it has one already."""
    backbone = network.backbone
    if any(isinstance(layer, LightStem) for layer in backbone.children()):
        return None
    if tuple(dict(backbone.named_children()))[:5] == RESNET_STEM.replaced:
        plan = RESNET_STEM
    elif backbone.pretrained_cfg["architecture"].startswith("mobilenetv4_conv_small"):  # type: ignore[index, union-attr]
        plan = MOBILENET_STEM
    else:
        return None
    features = _replaced_layers(network, plan)(torch.zeros(1, 3, CROP, CROP, device=device))
    stem: LightStem = LightStem(plan, features.shape[1])
    return stem.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def distil_stem(stem: LightStem, network: BackboneYolo, batches: Batches, device: str) -> None:
    """Train `stem`, and then put it in the place of the network's early layers."""
    original = _replaced_layers(network, stem.plan)
    next_stage = network.backbone.get_submodule(stem.plan.next_stage)
    optimiser = Optimiser(stem, None, has_bf16(device))

    network.requires_grad_(False)
    steps = min(batches.schedule.steps, MAX_CROPS // batches.recipe.batch)
    loader = batches.loader(range(-(-steps // CROPS_AN_IMAGE)), device)
    crops = (_random_crops(images) for images, _ in loader for _ in range(CROPS_AN_IMAGE))
    for step, pixels in zip(progress(range(steps), steps, "stem step"), crops, strict=False):
        inputs = network.normalise(pixels.to(device))
        with mixed_precision(device):
            target, features = original(inputs), stem(inputs)
            error = feature_loss(next_stage(features), next_stage(target))
        torch.autograd.backward(error + FEATURE_WEIGHT * feature_loss(features, target))
        optimiser.step(PEAK_RATE * min((step + 1) / WARM_UP_STEPS, 1, 2 * (1 - step / steps)))
    network.requires_grad_(True)
    stem.eval().install(network.backbone)


def _replaced_layers(network: BackboneYolo, plan: StemPlan) -> nn.Module:
    return nn.Sequential(*map(network.backbone.get_submodule, plan.replaced))


def _random_crops(images: Tensor) -> Tensor:
    top, left = torch.randint(max(1, images.shape[1] - CROP), (2,)).tolist()
    return images[:, top : top + CROP, left : left + CROP]
