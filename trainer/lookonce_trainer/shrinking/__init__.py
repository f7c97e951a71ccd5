"""Make a trained network cheaper, while changing its answers as little as possible."""

import copy
import logging
import math

import torch
from torch import nn

from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_exporter.networks.shrunk import LightStem
from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_trainer.batches import Batches
from lookonce_trainer.recipe import Recipe
from lookonce_trainer.shrinking.cost import multiply_adds
from lookonce_trainer.shrinking.factorising import factorise, least_multiply_adds
from lookonce_trainer.shrinking.stem import distil_stem, light_stem_for

log = logging.getLogger("lookonce")


def check_shrinking(network: nn.Module, card: Card, recipe: Recipe) -> None:
    """Raise now what `lighten_stem` or `shrink` would raise after the slow labelling."""
    with torch.random.fork_rng(devices=[]):  # A trial must not change what a seed gives.
        if recipe.light_stem:
            _with_stem(network.eval(), card, "cpu")
        if recipe.shrink:
            _shrinkable(network.eval(), card, recipe.shrink, "cpu")


def shrink(network: nn.Module, card: Card, share: float, batches: Batches, device: str) -> None:
    """Change `network` in place, so that it needs at most `share` of its multiply-adds."""
    network, stem = _shrinkable(network.to(device).eval(), card, share, device)
    before = sum(multiply_adds(network, card).values())
    if stem:
        distil_stem(stem, network, batches, device)
    factorise(network, card, share * before, batches, device)
    after = sum(multiply_adds(network, card).values())
    log.info("Shrunk from %.2f to %.2f billion multiply-adds", before / 1e9, after / 1e9)


def lighten_stem(network: nn.Module, card: Card, batches: Batches, device: str) -> None:
    """Take only the first step of shrinking, which needs no trained head."""
    network, stem = _with_stem(network.to(device).eval(), card, device)
    distil_stem(stem, network, batches, device)


def _shrinkable(
    network: nn.Module, card: Card, share: float, device: str
) -> tuple[BackboneYolo, LightStem | None]:
    if not isinstance(network, BackboneYolo):
        raise OptionError(f"only a network with a timm backbone can shrink; got {card.network}")
    before = sum(multiply_adds(network, card).values())
    trial, stem = copy.deepcopy(network), light_stem_for(network, device)
    if stem:
        copy.deepcopy(stem).eval().install(trial.backbone)
    if (least := least_multiply_adds(trial, card) / before) > share:
        least = math.ceil(1000 * least) / 1000  # So that the share in the message is accepted.
        raise OptionError(f"this network cannot shrink below {least:.3f}; got --shrink {share}")
    return network, stem


def _with_stem(network: nn.Module, card: Card, device: str) -> tuple[BackboneYolo, LightStem]:
    if not isinstance(network, BackboneYolo) or not (stem := light_stem_for(network, device)):
        raise OptionError(
            "--light-stem needs a ResNet or mobilenetv4_conv_small that has none yet; "
            f"got {card.network}"
        )
    return network, stem
