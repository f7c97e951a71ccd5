"""Raise an alert when an object is where a rule does not want it."""

import math
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, Field, model_validator
from typing_extensions import override

from lookonce_client.options import Classes, StreamQuery
from lookonce_client.results import Direction, Event
from lookonce_models.findings import Findings, described
from lookonce_models.labels import canonical

TIME_OF_DAY = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
HOURS = re.compile(rf"{TIME_OF_DAY} *[-–] *{TIME_OF_DAY}")


def _minutes_of(hours: str) -> tuple[int, int]:
    """The minutes of the day at which these hours begin and end."""
    if not (found := HOURS.fullmatch(hours.strip())):
        raise ValueError("expected two times of day, such as 22:00-06:00")
    hour, minute, end_hour, end_minute = map(int, found.groups())
    start, end = hour % 24 * 60 + minute, end_hour * 60 + end_minute
    if start == end:
        raise ValueError("the two times are the same; leave `between` out for the whole day")
    return start, end


class Rule(BaseModel, frozen=True, extra="forbid"):
    """With no zone and no line, it is about all that the camera sees."""

    camera: str
    zone: str | None = None
    line: str | None = None
    direction: Direction | None = None
    classes: Classes = []
    between: Annotated[str, AfterValidator(lambda text: _minutes_of(text) and text)] | None = None
    for_seconds: float = Field(0, ge=0, allow_inf_nan=False)
    cooldown: float = Field(60, ge=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.zone and self.line:
            raise ValueError("a rule has a zone or a line, and not both")
        if self.direction and not self.line:
            raise ValueError("`direction` needs a line")
        if self.for_seconds and self.line:
            raise ValueError("`for_seconds` needs a zone; a crossing takes no time")
        return self

    def covers(self, moment: datetime) -> bool:
        if not self.between:
            return True
        (start, end), minute = _minutes_of(self.between), moment.hour * 60 + moment.minute
        return start <= minute < end if start < end else not end <= minute < start

    def is_about(self, label: str) -> bool:
        return not self.classes or canonical(label) in map(canonical, self.classes)


class QueryWithRules(StreamQuery, frozen=True):
    rules: dict[str, Rule]
    timezone: ZoneInfo

    @property
    @override
    def names_classes(self) -> bool:
        return super().names_classes or any(rule.classes for rule in self.rules.values())


@dataclass
class _Stay:
    since: float
    # The rules whose alerts have shown it.
    told: set[str] = field(default_factory=set)


class Alerts:
    """Give it all of one scene's events, and then `check` the frame that they came from."""

    def __init__(self) -> None:
        # By track, and by zone or None for the whole picture.
        self._stays: dict[tuple[int | None, str | None], _Stay] = {}
        self._crossings: list[Event] = []
        self._raised_at: dict[str, float] = {}

    def follow(self, event: Event) -> None:
        if event.type in ("appeared", "entered"):
            self._stays[event.track_id, event.zone] = _Stay(event.time)
        elif event.type in ("left", "exited"):
            del self._stays[event.track_id, event.zone]
        elif event.type == "crossed":
            self._crossings.append(event)

    def check(self, query: StreamQuery, findings: Findings, time: float) -> list[Event]:
        """At most one alert for each rule. One alert stands for all who meet the rule then."""
        crossings, self._crossings, alerts = self._crossings, [], []
        if not isinstance(query, QueryWithRules):
            return []
        for name, rule in query.rules.items():
            is_cooling = 0 <= time - self._raised_at.get(name, -math.inf) < rule.cooldown
            if is_cooling or not rule.covers(datetime.fromtimestamp(time, query.timezone)):
                continue
            if rule.line:
                causes = [each.model_dump() for each in crossings if _has_crossed(each, rule)]
            else:
                causes = self._take_stayers(name, rule, findings, time)
            if causes:
                self._raised_at[name] = time
                about = {"time": round(time, 3), "type": "alert", "rule": name, "zone": rule.zone}
                alerts.append(Event.model_validate(causes[0] | about))
        return alerts

    def _take_stayers(
        self, name: str, rule: Rule, findings: Findings, time: float
    ) -> list[dict[str, Any]]:
        """Only what is in this very frame counts, so that the alert's picture shows it."""
        stayers = []
        for seen in described(findings.detections):
            stay = self._stays.get((seen.get("track_id"), rule.zone))
            is_due = stay and round(time, 3) - stay.since >= rule.for_seconds
            if stay and is_due and name not in stay.told and rule.is_about(seen["label"]):
                stay.told.add(name)
                stayers.append(seen)
        return stayers


def _has_crossed(event: Event, rule: Rule) -> bool:
    is_that_way = event.line == rule.line and rule.direction in (None, event.direction)
    return is_that_way and rule.is_about(event.label or "")
