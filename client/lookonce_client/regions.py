"""Zones and lines, as users give them. Points are fractions of the picture."""

import json
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

MOST_REGIONS, MOST_CORNERS = 32, 100

Coordinate = Annotated[float, Field(ge=0, le=1)]
Point = tuple[Coordinate, Coordinate]
Name = Annotated[str, Field(min_length=1, max_length=64)]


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
        return json.loads(value) if isinstance(value, str) else value
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


Polygon = Annotated[
    list[Point], Field(min_length=3, max_length=MOST_CORNERS), AfterValidator(_with_area)
]
Segment = Annotated[tuple[Point, Point], AfterValidator(_with_length)]
Zones = Annotated[dict[Name, Polygon], Field(max_length=MOST_REGIONS), BeforeValidator(_from_json)]
Lines = Annotated[dict[Name, Segment], Field(max_length=MOST_REGIONS), BeforeValidator(_from_json)]
