"""Darknet's `[region]` and `[yolo]` networks, as `lookonce export` writes them."""

from dataclasses import replace

from lookonce_models.card import Card
from lookonce_models.families.family import Selection
from lookonce_models.families.yolo import ClassIdRows, ObjectnessRows
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors


class Darknet(ObjectnessRows):
    """YOLOv2 to v4, in which every class that scores enough counts."""

    name = "darknet"

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        return super().decode(outputs, card, replace(selection, every_class=True))


class Yolo9000(ClassIdRows):
    """Its boxes have one class each, since the graph has walked its WordTree."""

    name = "yolo9000"
