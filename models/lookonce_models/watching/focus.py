"""The part of the picture that a query's zones and lines need."""

from lookonce_client.options import StreamQuery

# Room around them, as a share of the picture, in which an object is found before it arrives.
MARGIN = 0.25
# An object that stands on the bottom of its box reaches up from there.
MARGIN_ABOVE_FEET = 0.5
# A larger part gains too little to be worth losing sight of the rest.
MAX_SHARE = 0.75


def focus_of(query: StreamQuery) -> str:
    """A value of the `focus` option. Without zones and lines, there is none."""
    regions = (*query.zones.values(), *query.lines.values())
    # A grid's cells are drawn over the whole picture.
    if query.focus or query.grid or not regions:
        return query.focus
    xs, ys = zip(*(point for region in regions for point in region.points), strict=True)
    left, right = _span(xs, MARGIN)
    top, bottom = _span(ys, MARGIN_ABOVE_FEET if query.anchor == "bottom" else MARGIN)
    return f"{left:g},{top:g},{right:g},{bottom:g}"


def _span(places: tuple[float, ...], margin_before: float) -> tuple[float, float]:
    start, end = max(min(places) - margin_before, 0), min(max(places) + MARGIN, 1)
    return (round(start, 3), round(end, 3)) if end - start <= MAX_SHARE else (0, 1)
