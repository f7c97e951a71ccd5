"""RF-DETR: `labels` [queries, C], which are logits for a sigmoid, and `dets` [queries, 4]."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import BaseModel, ValidationError

from lookonce_models.errors import ModelError
from lookonce_models.families.graph import Graph
from lookonce_models.families.queries import IMAGENET, Queries, class_fields
from lookonce_models.labels import UNUSED

KEY = "rfdetr_inference"


class _Notes(BaseModel):
    """What newer exports say of themselves, under `KEY`."""

    means: tuple[float, ...]
    stds: tuple[float, ...]
    class_id_to_name: dict[int, str]


class RfDetr(Queries):
    """Decodes the columns that have a name. A fine-tuned model has a spare one."""

    name, hints, outputs = "rf-detr", ("rf-detr",), ("labels", "dets")
    names_key = KEY
    card_fields: ClassVar[Mapping[str, object]] = {"resize": "stretch", **IMAGENET}

    def describe(self, graph: Graph, names: Sequence[str]) -> Mapping[str, object]:
        columns = len(graph.outputs["labels"].T)
        if KEY not in graph.metadata:
            return class_fields(names, columns)
        try:
            notes = _Notes.model_validate_json(graph.metadata[KEY])
        except ValidationError:
            raise ModelError(f"has unreadable metadata under '{KEY}'") from None
        names = [notes.class_id_to_name.get(column, UNUSED) for column in range(columns)]
        return {"mean": notes.means, "spread": notes.stds, **class_fields(names, columns)}


FAMILIES = [RfDetr()]
