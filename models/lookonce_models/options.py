"""The settings of one detection, shared by every interface."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Self

from pydantic import BaseModel, Field, ValidationError, field_validator

from lookonce_models.errors import OptionError, explain
from lookonce_models.labels import COCO, index_of

LONGEST_CLASSES, MOST_DETECTIONS = 2000, 10_000
MOST_TILES = 64
SYNONYMS = {
    **dict.fromkeys(("conf", "score", "threshold", "thresh", "thres"), "confidence"),
    **dict.fromkeys(("nms", "overlap"), "iou"),
    **dict.fromkeys(("class", "labels"), "classes"),
    **dict.fromkeys(("det", "detections", "results", "boxes", "topk", "top"), "max_detections"),
}
QUALIFIERS = {"min", "minimum", "max", "maximum", "num", "k", "name", "names", "filter"}
# Short names are near one another by chance, as `mode` is to `model`.
SIMILAR, SHORTEST_MISSPELT = 0.8, 4


class Options(BaseModel, frozen=True, extra="forbid"):
    confidence: float = Field(0.2, ge=0, le=1, description="Lowest score to report.")
    iou: float = Field(
        0.5, ge=0, le=1, description="Overlap above which the weaker box of a class is dropped."
    )
    classes: list[str] = Field(
        [], description="Labels or class ids to keep, repeated or comma-separated. Default: all."
    )
    max_detections: int = Field(300, ge=1, le=MOST_DETECTIONS, description="Most boxes to report.")
    grid: bool = Field(False, description="Also return each cell's class and confidence (YOLOv1).")
    tiles: str = Field(
        "", description="Also look in overlapping tiles: `auto`, or columns and rows, as `4x3`."
    )

    @field_validator("tiles", mode="before")
    @classmethod
    def _as_layout(cls, value: object) -> str:
        text = str(value or "").strip().lower().replace("×", "x")
        if text in ("", "auto"):
            return text
        found = re.fullmatch("([1-9][0-9]?)x([1-9][0-9]?)", text)
        if not found or int(found[1]) * int(found[2]) > MOST_TILES:
            raise ValueError(
                f"expected auto, or columns and rows such as 4x3, up to {MOST_TILES} tiles"
            )
        return text

    @field_validator("classes", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        values = value if isinstance(value, list | tuple | set) else [value]
        names = [str(each) for each in values if each is not None]
        if len(",".join(names)) > LONGEST_CLASSES:
            raise ValueError(f"expected at most {LONGEST_CLASSES} characters in all")
        return names

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        for name in values:
            if name not in cls.model_fields:
                meant = cls.nearest(name)
                advice = (
                    f"did you mean {meant}?" if meant else f"there is {', '.join(cls.model_fields)}"
                )
                raise OptionError(f"no option {name[:50]!r}; {advice}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise OptionError(explain(error)) from None

    @classmethod
    def nearest(cls, name: str) -> str | None:
        """The option that a mistyped name, or another tool's name, stands for."""
        name, options = name[:50], list(cls.model_fields)
        words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)]
        meant = [SYNONYMS.get(word, word) for word in words if word not in QUALIFIERS]
        # With a word of its own, as `camera_model` has, a name is no option.
        if meant and set(meant) <= set(options):
            return meant[0]
        close = get_close_matches(name.lower(), options, 1, SIMILAR)
        return close[0] if close and len(name) > SHORTEST_MISSPELT else None

    def class_ids(self, labels: tuple[str, ...]) -> list[int]:
        """The ids that `classes` names; empty if it does not filter."""
        if not self.classes:
            return []
        # A label may itself hold a comma.
        names = {name for each in self.classes for name in _split(each, labels)}
        return [_class_id(name, labels) for name in names if name]


def _split(text: str, labels: tuple[str, ...]) -> list[str]:
    return [text] if text in labels else [name.strip() for name in text.split(",")]


def _class_id(name: str, labels: tuple[str, ...]) -> int:
    if (index := index_of(name, labels)) is not None:
        return index
    if name.isdecimal() and int(name) < len(labels):
        return int(name)
    known = ", ".join(labels[:100])
    advice = (
        ". For that class, run `lookonce serve --model yolox-nano`"
        if index_of(name, COCO) is not None
        else ""
    )
    raise OptionError(f"classes: the model has no class {name[:50]!r}; it has {known}{advice}")
