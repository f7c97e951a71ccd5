"""The part of the picture that a query's zones and lines need."""

from collections.abc import Iterable

import numpy as np

from lookonce_client.options import StreamQuery
from lookonce_models.utils.arrays import Flags, Floats
from lookonce_models.watching.alerts import QueryWithRules

# Room around them, as a share of the picture, in which an object is found before it arrives.
MARGIN = 0.25
# An object that stands on the bottom of its box reaches up from there.
MARGIN_ABOVE_FEET = 0.5
# A larger part gains too little to be worth losing sight of the rest.
MAX_SHARE = 0.75
# A box that ends this near the part's edge may go on beyond it.
NEAR_THE_EDGE = 0.03
WHOLE = "0,0,1,1"


def focus_of(query: StreamQuery, objects: Iterable[Floats] = ()) -> str:
    """A value of the `focus` option, with these boxes in view. Without regions, there is none."""
    regions = (*query.zones.values(), *query.lines.values())
    rules = query.rules.values() if isinstance(query, QueryWithRules) else ()
    # A grid's cells are drawn over the whole picture, and a rule with no region is about all of it.
    needs_all = query.grid or any(not (rule.zone or rule.line) for rule in rules)
    if query.focus or needs_all or not regions:
        return query.focus
    xs, ys = zip(*(point for region in regions for point in region.points), strict=True)
    on_feet = query.anchor == "bottom"
    left, right = _span(xs, MARGIN)
    top, bottom = _span(ys, MARGIN_ABOVE_FEET if on_feet else MARGIN)

    # Where a box that is cut short reaches the regions, its object would seem to stand elsewhere.
    # Feet that are out of sight are below them in any case.
    x1, y1, x2, y2 = np.reshape([*objects], (-1, 4)).T
    is_at_regions = (x1 <= max(xs)) & (x2 >= min(xs)) & (y1 <= max(ys)) & (y2 >= min(ys))
    is_cut = _overruns(x1, x2, left, right) | _overruns(y1, y2, top, 1 if on_feet else bottom)
    return WHOLE if (is_at_regions & is_cut).any() else f"{left:g},{top:g},{right:g},{bottom:g}"


def _span(places: tuple[float, ...], margin_before: float) -> tuple[float, float]:
    start, end = max(min(places) - margin_before, 0), min(max(places) + MARGIN, 1)
    return (round(start, 3), round(end, 3)) if end - start <= MAX_SHARE else (0, 1)


def _overruns(starts: Floats, ends: Floats, start: float, end: float) -> Flags:
    """Which of the ranges reach an end of this one that is not the picture's."""
    before, after = starts < start + NEAR_THE_EDGE, ends > end - NEAR_THE_EDGE
    return before & (start > 0) | after & (end < 1)
