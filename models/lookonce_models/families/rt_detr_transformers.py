"""transformers' RT-DETR and D-FINE: `logits` [queries, C] for a sigmoid, and `pred_boxes`."""

from collections.abc import Mapping
from typing import ClassVar

from lookonce_models.families.queries import Queries


class TransformersRtDetr(Queries):
    """Has the names and shapes of transformers' DETR, but takes pixels of 0 to 1."""

    name, hints, outputs = "rt-detr-transformers", ("rt-detr", "d-fine"), ("logits", "pred_boxes")
    card_fields: ClassVar[Mapping[str, object]] = {"resize": "stretch"}


FAMILIES = [TransformersRtDetr()]
