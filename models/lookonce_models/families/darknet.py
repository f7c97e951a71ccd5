"""Darknet's `[region]` and `[yolo]` networks, as `lookonce export` writes them."""

from dataclasses import replace

from lookonce_models.card import Card
from lookonce_models.families.family import Evidence
from lookonce_models.families.graph import Graph
from lookonce_models.families.selection import Selection
from lookonce_models.families.yolov5 import YoloV5
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors


class Darknet(YoloV5):
    """YOLOv5's output, but every class that scores enough counts."""

    name, hints = "darknet", ()

    def recognise(self, graph: Graph) -> Evidence:
        return Evidence.NONE

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        return super().decode(outputs, card, replace(selection, every_class=True))


FAMILIES = [Darknet()]
