"""The options that go with an image or a stream, in every interface."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
)

from lookonce_client.errors import OptionError, explain

MAX_CLASSES_LENGTH, MAX_DETECTIONS = 2000, 10_000
MAX_TILES, MAX_REGIONS, MAX_CORNERS = 64, 32, 100

Name = Annotated[str, Field(min_length=1, max_length=64)]

SYNONYMS = {
    **dict.fromkeys(("conf", "score", "threshold", "thresh", "thres"), "confidence"),
    **dict.fromkeys(("nms", "overlap"), "iou"),
    **dict.fromkeys(("class", "labels"), "classes"),
    **dict.fromkeys(("det", "detections", "results", "boxes", "topk", "top"), "max_detections"),
}
QUALIFIERS = {"min", "minimum", "max", "maximum", "num", "k", "name", "names", "filter"}
# Short names are near one another by chance, as `mode` is to `model`.
SIMILAR, MIN_MISSPELT_LENGTH = 0.8, 4


def _in_fractions(number: float) -> float:
    if number > 1:
        raise ValueError(
            "points are fractions of the picture, less than or equal to 1, and not pixels; "
            "divide them by its width and height"
        )
    return number


Coordinate = Annotated[
    float, Field(ge=0, json_schema_extra={"maximum": 1}), AfterValidator(_in_fractions)
]
Point = tuple[Coordinate, Coordinate]


def by_name(pairs: Iterable[Sequence[Any]]) -> dict[str, Any]:
    """As `dict`, which would keep only the last of a name that is given twice."""
    values = {}
    for name, value in pairs:
        if name in values:
            raise ValueError(f"the name {name[:50]!r} is given twice")
        values[name] = value
    return values


def _with_area(corners: list[Point]) -> list[Point]:
    (x, y), *others = corners
    spokes = [(other_x - x, other_y - y) for other_x, other_y in others]
    if all(abs(a * d - b * c) < 1e-9 for a, b in spokes for c, d in spokes):
        raise ValueError("the corners lie on one line")
    return corners


def _with_length(ends: tuple[Point, Point]) -> tuple[Point, Point]:
    if ends[0] == ends[1]:
        raise ValueError("the two ends are the same point")
    return ends


def _from_json(value: object) -> object:
    """A URL's query can hold them only as text."""
    try:
        return json.loads(value, object_pairs_hook=by_name) if isinstance(value, str) else value
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


Polygon = Annotated[
    list[Point], Field(min_length=3, max_length=MAX_CORNERS), AfterValidator(_with_area)
]
Segment = Annotated[tuple[Point, Point], AfterValidator(_with_length)]
Zones = Annotated[dict[Name, Polygon], Field(max_length=MAX_REGIONS), BeforeValidator(_from_json)]
Lines = Annotated[dict[Name, Segment], Field(max_length=MAX_REGIONS), BeforeValidator(_from_json)]


class Options(BaseModel, frozen=True, extra="forbid"):
    """The options of one detection."""

    confidence: float = Field(0.2, ge=0, le=1, description="Lowest score to report.")
    iou: float = Field(
        0.5, ge=0, le=1, description="Overlap above which the weaker box of a class is dropped."
    )
    classes: list[str] = Field(
        [], description="Labels or class ids to keep, repeated or comma-separated. Default: all."
    )
    max_detections: int = Field(300, ge=1, le=MAX_DETECTIONS, description="Most boxes to report.")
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
        if not found or int(found[1]) * int(found[2]) > MAX_TILES:
            raise ValueError(
                f"expected auto, or columns and rows such as 4x3, up to {MAX_TILES} tiles"
            )
        return text

    @field_validator("classes", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        values = value if isinstance(value, list | tuple | set) else [value]
        names = [str(each) for each in values if each is not None]
        if len(",".join(names)) > MAX_CLASSES_LENGTH:
            raise ValueError(f"expected at most {MAX_CLASSES_LENGTH} characters in all")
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
        return close[0] if close and len(name) > MIN_MISSPELT_LENGTH else None


class Query(Options, frozen=True):
    """The options of a request."""

    model: str = Field("", description="A name from `/models`. Default: the first model.")


class StreamQuery(Query, frozen=True):
    """The options of a stream."""

    track: bool = Field(False, description="Give each object a lasting `track_id`.")
    zones: Zones = Field({}, description="Polygons, by name, in which objects are counted.")
    lines: Lines = Field({}, description="Segments, by name, whose crossings are counted.")

    @property
    def is_tracking(self) -> bool:
        return bool(self.track or self.zones or self.lines)

    @property
    def for_images(self) -> Query:
        """The options that apply to one image alone."""
        return Query.model_construct(**{name: getattr(self, name) for name in Query.model_fields})
