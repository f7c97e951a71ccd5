"""The options that go with an image or a stream, in every interface."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_serializer,
    model_validator,
)

from lookonce_client.errors import OptionError, explain

MAX_CLASSES_LENGTH, MAX_DETECTIONS = 2000, 10_000
MAX_TILES, MAX_REGIONS, MAX_CORNERS = 64, 32, 100
MIN_FOCUS, MIN_FPS = 0.001, 0.01

Name = Annotated[str, Field(min_length=1, max_length=64)]

SYNONYMS = {
    **dict.fromkeys(("conf", "score", "threshold", "thresh", "thres"), "confidence"),
    **dict.fromkeys(("nms", "overlap"), "iou"),
    **dict.fromkeys(("class", "labels"), "classes"),
    **dict.fromkeys(("det", "detections", "results", "boxes", "topk", "top"), "max_detections"),
    "agnostic": "agnostic_nms",
}
# Options whose names hold those of others.
COMPOUNDS = {"agnostic_nms": {"agnostic_nms"}, "class_confidence": {"classes", "confidence"}}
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


def window_of(focus: str) -> tuple[float, float, float, float]:
    """The four numbers of the `focus` option."""
    with suppress(ValueError):
        left, top, right, bottom = map(float, focus.split(",", 4))
        is_inside = all(0 <= edge <= 1 for edge in (left, top, right, bottom))
        if is_inside and min(right - left, bottom - top) >= MIN_FOCUS:
            return left, top, right, bottom
    raise ValueError(f"expected left,top,right,bottom from 0 to 1, and at least {MIN_FOCUS} apart")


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


def _plain(value: object) -> object:
    """An array, a tensor or one of their numbers, in Python's own types."""
    return value.tolist() if hasattr(value, "tolist") else value


def _as_name(value: object) -> str:
    """A label, or a class id. Other detectors give their ids as floats."""
    value = _plain(value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _check_length(names: Iterable[str]) -> None:
    if len(",".join(names)) > MAX_CLASSES_LENGTH:
        raise ValueError(f"expected at most {MAX_CLASSES_LENGTH} characters in all")


def _as_names(value: object) -> list[str]:
    value = _plain(value)
    is_one = isinstance(value, str | bytes | Mapping)
    values = value if isinstance(value, Iterable) and not is_one else [value]
    names = [_as_name(each) for each in islice(values, MAX_CLASSES_LENGTH + 2) if each is not None]
    _check_length(names)
    return names


def _as_some_names(value: object) -> list[str] | None:
    """A list that came out empty was not meant as every class. A blank field was never filled."""
    if value is None or (isinstance(value, str) and not value):
        return None
    if not "".join(names := _as_names(value)).replace(",", "").strip():
        raise ValueError("expected at least one class; for all of them, leave it out or give null")
    return names


def _as_thresholds(value: object) -> dict[str, object]:
    """From a mapping, its JSON, or one or more texts such as `person:0.6,car:0.3`."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = _from_json(value)
    pairs: list[Sequence[Any]]
    if isinstance(value, Mapping):
        _check_length(names := list(map(_as_name, value)))
        pairs = list(zip(names, value.values(), strict=True))
    else:
        entries = filter(str.strip, ",".join(_as_names(value)).split(","))
        pairs = [[part.strip() for part in each.rsplit(":", 1)] for each in entries]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("expected a score for each class, as in person:0.6,car:0.3")
    return by_name(pairs)


Classes = Annotated[list[str], BeforeValidator(_as_names)]
SomeClasses = Annotated[list[str] | None, BeforeValidator(_as_some_names)]
ClassConfidence = Annotated[
    dict[str, Annotated[float, Field(ge=0, le=1)]],
    BeforeValidator(_as_thresholds),
    WithJsonSchema({"type": "string"}, mode="validation"),  # As a URL's query holds it.
]
Anchor = Literal["bottom", "centre"]


def check_fps(fps: float | None, source: object) -> None:
    """Raise unless `fps` is a rate at which this source can be looked at."""
    if fps is None:
        return
    if not isinstance(source, str | int | Path):
        raise OptionError("fps is for a video or a camera; an iterable's images have no times")
    if not (isinstance(fps, Real) and MIN_FPS <= float(fps) < math.inf):
        raise OptionError(f"fps must be a number of at least {MIN_FPS}; got {fps!r}")


class Region(BaseModel, frozen=True, extra="forbid"):
    """A zone or a line. One that counts every class is written as its points alone."""

    points: Sequence[Point]
    classes: Classes = []

    @model_validator(mode="before")
    @classmethod
    def _from_points(cls, given: object) -> object:
        return given if isinstance(given, Mapping | Region) else {"points": given}

    @model_serializer
    def _as_written(self) -> Any:
        points = list(self.points)
        return {"points": points, "classes": self.classes} if self.classes else points


class ZoneShape(Region, frozen=True):
    points: Polygon


class LineShape(Region, frozen=True):
    points: Segment


Zones = Annotated[dict[Name, ZoneShape], Field(max_length=MAX_REGIONS), BeforeValidator(_from_json)]
Lines = Annotated[dict[Name, LineShape], Field(max_length=MAX_REGIONS), BeforeValidator(_from_json)]
Polygons = Annotated[list[Polygon], Field(max_length=MAX_REGIONS), BeforeValidator(_from_json)]


class Options(BaseModel, frozen=True, extra="forbid"):
    """The options of one detection."""

    confidence: float = Field(0.2, ge=0, le=1, description="Lowest score to report.")
    iou: float = Field(
        0.5, ge=0, le=1, description="Overlap above which the weaker box of a class is dropped."
    )
    classes: SomeClasses = Field(
        None, description="Labels or class ids to keep, repeated or comma-separated. Default: all."
    )
    class_confidence: ClassConfidence = Field(
        {}, description="Lowest scores for some classes, as `person:0.6,car:0.3`."
    )
    agnostic_nms: bool = Field(
        False, description="Also drop the weaker of two overlapping boxes of different classes."
    )
    max_detections: int = Field(300, ge=1, le=MAX_DETECTIONS, description="Most boxes to report.")
    grid: bool = Field(False, description="Also return each cell's class and confidence (YOLOv1).")
    tiles: str = Field(
        "", description="Also look in overlapping tiles: `auto`, or columns and rows, as `4x3`."
    )
    focus: str = Field(
        "", description="Look only at this part: left,top,right,bottom, in fractions of the image."
    )

    @field_validator("focus", mode="before")
    @classmethod
    def _as_window(cls, value: object) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")
        return text and ",".join(f"{edge:g}" for edge in window_of(text))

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
            return cls.model_validate({name: _plain(value) for name, value in values.items()})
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
            return next((each for each in COMPOUNDS if COMPOUNDS[each] <= set(meant)), meant[0])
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
    anchor: Anchor = Field("bottom", description="The point of its box at which an object stands.")
    ignore: Polygons = Field([], description="Polygons in which objects are left out.")
    min_area: float = Field(0, ge=0, le=1, description="Smallest box, as a share of the picture.")
    max_area: float = Field(1, ge=0, le=1, description="Largest box, as a share of the picture.")

    @field_validator("anchor", mode="before")
    @classmethod
    def _in_either_spelling(cls, value: object) -> object:
        return "centre" if value == "center" else value

    @model_validator(mode="after")
    def _with_room_for_a_box(self) -> Self:
        if self.min_area >= self.max_area:
            raise ValueError("min_area must be less than max_area")
        return self

    @model_validator(mode="after")
    def _with_every_region_in_sight(self) -> Self:
        left, top, right, bottom = window_of(self.focus or "0,0,1,1")
        for name, region in (*self.zones.items(), *self.lines.items()):
            xs, ys = zip(*region.points, strict=True)
            if max(xs) < left or min(xs) > right or max(ys) < top or min(ys) > bottom:
                raise ValueError(f"{name} lies outside `focus`, and so would count nothing")
        return self

    @property
    def leaves_boxes_out(self) -> bool:
        return bool(self.ignore) or (self.min_area, self.max_area) != (0, 1)

    @property
    def names_classes(self) -> bool:
        regions = (*self.zones.values(), *self.lines.values())
        return bool(self.classes or self.class_confidence) or any(each.classes for each in regions)

    @property
    def is_tracking(self) -> bool:
        return bool(self.track or self.zones or self.lines)

    @property
    def for_images(self) -> Query:
        """The options that apply to one image alone."""
        values = {name: getattr(self, name) for name in Query.model_fields}
        return Query.model_construct(self.model_fields_set & values.keys(), **values)
