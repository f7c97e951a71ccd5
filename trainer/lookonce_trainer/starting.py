"""The network that a new run starts from."""

from torch import nn

from lookonce_exporter import networks
from lookonce_exporter.backbone import BackboneYolo
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_models.labels import index_of
from lookonce_trainer.recipe import Recipe


def starting_point(recipe: Recipe, labels: tuple[str, ...]) -> tuple[Card, nn.Module]:
    if recipe.start in ("pretrained", "scratch"):
        card = networks.new_card(recipe.network, labels, recipe.size, recipe.boxes)
        return card, networks.build(card, pretrained=recipe.start == "pretrained")

    source = Checkpoint.load(recipe.start)
    old = source.card
    inherited = {"network": old.network, "boxes": old.boxes}
    if old.size_step is None:
        inherited["size"] = old.width
    for name in sorted(recipe.model_fields_set & inherited.keys()):
        if (asked := getattr(recipe, name)) != inherited[name]:
            raise OptionError(f"{recipe.start} has {name} {inherited[name]}; got {asked}")

    size = recipe.size if "size" in recipe.model_fields_set else old.width
    card = networks.new_card(old.network, labels, size, old.layout[1])
    network = networks.build(card)
    _inherit(network, card, source)
    return card.model_copy(update={"training_data": old.training_data}), network


def _inherit(network: nn.Module, card: Card, source: Checkpoint) -> None:
    """Copy all weights but the last layer's; of those, the rows of classes that both know."""
    weights, learnt = network.state_dict(), source.network().state_dict()
    side, boxes = card.layout
    if isinstance(network, BackboneYolo):
        last, cells, leading = "class_output.", 1, boxes
    else:
        last, cells, leading = "output.", side**2, 5 * boxes
    rows = {row: row for row in range(leading)}
    for class_id, label in enumerate(card.labels):
        if (known := index_of(label, source.card.labels)) is not None:
            rows[leading + class_id] = leading + known

    for name, tensor in weights.items():
        if name.startswith(last):
            new, old = (each.unflatten(0, (cells, -1)) for each in (tensor, learnt[name]))
            new[:, list(rows)] = old[:, list(rows.values())]
        else:
            tensor.copy_(learnt[name])
