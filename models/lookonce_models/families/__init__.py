"""How each family of models is recognised, fed and decoded.

To add a family, subclass `Family` in a file of its own, and put the file's name in `MODULES`.
"""

from functools import cache
from importlib import import_module

from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.family import Family

MODULES = (
    "darknet",
    "detr",
    "rf_detr",
    "rt_detr",
    "rt_detr_transformers",
    "rt_detr_ultralytics",
    "yolo9000",
    "yolov1",
    "yolov5",
    "yolov8",
    "yolov10",
    "yolox",
)


@cache
def all_families() -> dict[str, Family]:
    """Each file's `FAMILIES`, by name."""
    modules = (import_module(f"{__name__}.{name}") for name in MODULES)
    return {family.name: family for module in modules for family in module.FAMILIES}


def family_of(card: Card) -> Family:
    """The family that feeds and decodes the card's model."""
    if card.head not in all_families():
        raise ModelError(f"{card.name} is of the family {card.head}; upgrade lookonce to run it")
    return all_families()[card.head]
