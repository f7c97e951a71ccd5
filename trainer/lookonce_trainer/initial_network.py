"""The network that a new run starts from, and the one that it imitates."""

import copy
from collections.abc import Sequence

from torch import nn

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.networks import building, shrunk
from lookonce_exporter.networks.backbone import BackboneYolo
from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_models.labels import index_of
from lookonce_trainer.recipe import Recipe


def initial_network(recipe: Recipe, labels: tuple[str, ...]) -> tuple[Card, nn.Module]:
    if not recipe.starts_from_model:
        card = building.new_card(recipe.network, labels, recipe.size, recipe.boxes)
        return card, building.build(card, pretrained=recipe.start == "pretrained")

    source = Checkpoint.load(recipe.start)
    old = source.card
    inherited: dict[str, object] = {"network": old.network}
    if old.size_step is None:
        inherited |= {"size": old.width, "boxes": old.boxes}
    for name in sorted(recipe.model_fields_set & inherited.keys()):
        if (asked := getattr(recipe, name)) != inherited[name]:
            raise OptionError(f"{recipe.start} has {name} {inherited[name]}; got {asked}")

    size = recipe.size if "size" in recipe.model_fields_set else old.width
    boxes = recipe.boxes if "boxes" in recipe.model_fields_set else old.layout[1]
    card = building.new_card(old.network, labels, size, boxes)
    network = building.build(card)
    shrunk.reshape_for(network, source.weights)
    _inherit(network, card, source)
    return card.model_copy(update={"training_data": old.training_data}), network


def reference_for(recipe: Recipe, card: Card, network: nn.Module) -> Checkpoint | None:
    """The model that `network` is to imitate. A new network takes that one's head."""
    if recipe.distil or recipe.keep_classes:
        source = Checkpoint.load(recipe.distil or recipe.start)
    elif recipe.shrink:
        return Checkpoint(card, copy.deepcopy(network.state_dict()))
    else:
        return None
    old, name = source.card, recipe.distil or recipe.start
    if old.size_step is None or not isinstance(network, BackboneYolo):
        raise OptionError("--distil and --keep-classes need networks with a timm backbone")
    expected = card.labels[: len(old.labels)] if recipe.keep_classes else card.labels
    flag = "--keep-classes" if recipe.keep_classes else "--distil"
    if old.boxes != card.boxes:
        raise OptionError(
            f"{flag} imitates {name}, so --boxes must be its {old.boxes}; got {card.boxes}"
        )
    if old.labels != expected:
        raise OptionError(
            f"{flag} imitates {name}, so --data or --labels must have its classes, in its order: "
            f"{', '.join(old.labels[:20])}"
        )
    if not recipe.starts_from_model:
        network.take_head_of(source.network())
    return source


def _inherit(network: nn.Module, card: Card, source: Checkpoint) -> None:
    """Copy all weights but the last layers'; of those, the rows of boxes and of known classes."""
    weights, learnt = network.state_dict(), source.network().state_dict()
    (side, boxes), old_boxes = card.layout, source.card.layout[1]
    # For each last layer: its groups of rows, and the old row of each new one in a group.
    if isinstance(network, BackboneYolo):
        confidences = [box % old_boxes for box in range(boxes)]
        pairs = [2 * box + axis for box in confidences for axis in (0, 1)]
        layers = {
            "box_output": (2, dict(enumerate(pairs))),
            "class_output": (1, _with_classes(confidences, old_boxes, card, source.card)),
        }
    else:
        layers = {
            "output": (side**2, _with_classes(range(5 * boxes), 5 * boxes, card, source.card))
        }

    for name, tensor in weights.items():
        if (layer := name.partition(".")[0]) in layers:
            groups, rows = layers[layer]
            new, old = (each.unflatten(0, (groups, -1)) for each in (tensor, learnt[name]))
            new[:, list(rows)] = old[:, list(rows.values())]
        else:
            tensor.copy_(learnt[name])


def _with_classes(leading: Sequence[int], first_old: int, card: Card, old: Card) -> dict[int, int]:
    """The `leading` rows, and after them those of the classes that both cards know."""
    rows = dict(enumerate(leading))
    for row, label in enumerate(card.labels, start=len(leading)):
        if (known := index_of(label, old.labels)) is not None:
            rows[row] = first_old + known
    return rows
