"""Sum the stored counts by the minutes, hours or days of a time zone."""

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import Field
from typing_extensions import TypedDict

from lookonce_models.errors import OptionError
from lookonce_server.events.schema import MINUTE, QUARTER, Kind, Place

MAX_ROWS, MAX_STEPS = 200_000, 200_000
# The time since a camera's newest look is not yet a gap.
SECONDS_OF_GRACE = 2.0

By = Literal["minute", "hour", "day"]
Count = TypedDict(
    "Count",
    {
        "start": Annotated[str, Field(examples=["2027-03-28T14:00:00+02:00"])],
        "camera": str,
        "region": str,
        "kind": Kind,
        "label": Annotated[str | None, Field(description="Null if the region counted nothing.")],
        "in": int,
        "out": int,
        "watched": Annotated[float, Field(description="The share of the period, from 0 to 1.")],
    },
)


@dataclass(frozen=True)
class Periods:
    """The whole periods that meet the time from `start` until just before `end`."""

    by: By
    zone: ZoneInfo
    start: float
    end: float

    @property
    def step(self) -> int:
        return MINUTE if self.by == "minute" else QUARTER

    def edges(self) -> list[int]:
        """Each one's start, and the last one's end. A day may have 23 hours, or 25."""
        if self.end <= self.start:
            return []
        if (self.end - self.start) / self.step > MAX_STEPS:
            days = MAX_STEPS * self.step // 86_400
            raise OptionError(f"a report by the {self.by} covers up to {days} days; narrow it")
        time = int(self.start // self.step * self.step)
        name = self._name_at(time)
        while self._name_at(time - self.step) == name:
            time -= self.step
        edges = [time]
        while edges[-1] < self.end:
            time += self.step
            if name != (name := self._name_at(time)):
                edges.append(time)
        return edges

    def _name_at(self, time: int) -> object:
        local = datetime.fromtimestamp(time, self.zone)
        if self.by == "day":
            return local.date()
        # When the clocks go back, two hours have one number.
        return (local.hour, local.utcoffset()) if self.by == "hour" else time


def count(
    database: sqlite3.Connection,
    periods: Periods,
    cameras: Collection[str],
    present: Collection[Place],
    now: float,
) -> Iterator[Count]:
    """A row for each period, place and label, even if it is empty.

    The places are those `present` now, and all that were watched in these periods.
    """
    if not (edges := periods.edges()):
        return
    of_cameras = f"camera IN ({', '.join('?' * len(cameras))})" if cameras else "true"
    watched = _seconds_watched(database, edges, now, of_cameras, cameras)
    labels: dict[Place, set[str]] = {place: set() for place in (*present, *watched)}
    sums: dict[tuple[object, ...], tuple[int, int]] = {}
    for start, end in pairwise(edges):
        for camera, kind, region, label, ins, outs in database.execute(
            f"""SELECT camera, kind, region, label, sum(ins), sum(outs) FROM counts
            WHERE seconds = ? AND start >= ? AND start < ? AND {of_cameras} GROUP BY 1, 2, 3, 4""",
            (periods.step, start, end, *cameras),
        ):
            labels.setdefault(Place(camera, kind, region), set()).add(label)
            sums[start, camera, kind, region, label] = ins, outs
        _check_size(len(sums))
    columns = [(place, label) for place in sorted(labels) for label in _or_none(labels[place])]
    _check_size(len(columns) * (len(edges) - 1))
    for start, end in pairwise(edges):
        name = datetime.fromtimestamp(start, periods.zone).isoformat()
        for place, label in columns:
            ins, outs = sums.get((start, *place, label), (0, 0))
            share = watched[place].get(start, 0) / (min(end, now) - start)
            yield {
                "start": name,
                "camera": place.camera,
                "region": place.region,
                "kind": place.kind,
                "label": label,
                "in": ins,
                "out": outs,
                "watched": round(min(share, 1.0), 4),
            }


def _seconds_watched(
    database: sqlite3.Connection,
    edges: Sequence[int],
    now: float,
    of_cameras: str,
    cameras: Collection[str],
) -> dict[Place, dict[int, float]]:
    """For each place, by the start of each period."""
    seconds: dict[Place, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for camera, kind, region, since, until in database.execute(
        f"SELECT * FROM watched WHERE until > ? AND since < ? AND {of_cameras}",
        (edges[0], edges[-1], *cameras),
    ):
        by_period = seconds[Place(camera, kind, region)]
        until = now if until > now - SECONDS_OF_GRACE else until
        first = max(bisect_right(edges, since) - 1, 0)
        for start, end in pairwise(edges[first : bisect_right(edges, until) + 1]):
            by_period[start] += max(min(end, until) - max(start, since), 0)
        _check_size(len(by_period) * len(seconds))
    return seconds


def _or_none(labels: set[str]) -> Sequence[str | None]:
    return [*sorted(labels)] or [None]


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise OptionError(
            f"the report would have over {MAX_ROWS:,} rows; ask for one camera, less time, or a "
            "longer period with `by`"
        )
