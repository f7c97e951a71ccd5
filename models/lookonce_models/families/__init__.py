"""How each family of models is recognised, fed and decoded.

To add a family, subclass `Family`, and put it into `FAMILIES`.
"""

from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families import cut_yolo, darknet, detr, yolo, yolov1
from lookonce_models.families.family import Family

# Of those that fit a file equally and share a hint, the first gets it.
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        yolov1.YoloV1(),
        darknet.Darknet(),
        darknet.Yolo9000(),
        detr.Detr(),
        detr.RfDetr(),
        detr.RtDetr(),
        detr.TransformersRtDetr(),
        detr.UltralyticsRtDetr(),
        detr.OlderUltralyticsRtDetr(),
        yolo.YoloV5(),
        yolo.YoloV6(),
        yolo.YoloV8(),
        yolo.YoloV10(),
        yolo.YoloX(),
        yolo.DecodedYoloX(),
        cut_yolo.CutYoloV5(),
        cut_yolo.CutYoloV8(),
        cut_yolo.CutYoloV10(),
        cut_yolo.CutYoloX(),
    )
}


def family_of(card: Card) -> Family:
    """The family that feeds and decodes the card's model."""
    if card.head not in FAMILIES:
        raise ModelError(f"{card.name} is of the family {card.head}; upgrade lookonce to run it")
    return FAMILIES[card.head]
