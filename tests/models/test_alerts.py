from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from lookonce_models.errors import OptionError
from lookonce_models.watching.alerts import QueryWithRules, Rule
from lookonce_models.watching.classes import with_labels
from lookonce_models.watching.scene import Scene
from tests.scripted import frame

BERLIN = ZoneInfo("Europe/Berlin")
REGIONS = {
    "lines": {"gate": [[0.5, 0], [0.5, 1]]},
    "zones": {"yard": [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]},
}
INSIDE, ANOTHER, OUTSIDE = (0, 700, 400, 0.9), (0, 900, 900, 0.9), (0, 200, 800, 0.9)


def query_with(rule, **more):
    rules = {"night": Rule(camera="a", **rule)}
    return QueryWithRules(rules=rules, timezone=BERLIN, **REGIONS | more)


def alerts(views, at="23:00", **rule):
    """The second of each alert, and its track, at five views a second."""
    scene = Scene(query_with(rule))
    start = datetime.fromisoformat(f"2027-01-02T{at}").replace(tzinfo=BERLIN).timestamp()
    for number, view in enumerate(views):
        scene.observe(frame(*view), start + number / 5)
    raised = [each for each in scene.take_events() if each.type == "alert"]
    return [(round(each.time - start, 1), each.track_id) for each in raised]


def test_an_object_that_stays_raises_one_alert_after_its_least_time():
    assert alerts([[INSIDE]] * 100, zone="yard", for_seconds=2, cooldown=0) == [(2.2, 1)]
    assert alerts([[INSIDE]] * 9 + [[]] * 30, zone="yard", for_seconds=2) == []


def test_only_its_zone_and_its_classes_raise_it():
    assert alerts([[OUTSIDE]] * 5, zone="yard") == []
    assert alerts([[OUTSIDE]] * 5) == [(0.2, 1)]
    assert alerts([[INSIDE]] * 5, zone="yard", classes=["y"]) == []


def test_a_rule_with_no_region_has_the_whole_picture_looked_at():
    assert Scene(query_with({"zone": "yard"}, lines={})).options.focus
    assert not Scene(query_with({}, lines={})).options.focus


def test_a_group_is_one_alert_and_whoever_outstays_the_cooldown_is_another():
    assert alerts([[INSIDE, ANOTHER]] * 50, zone="yard", cooldown=3) == [(0.2, 1)]
    views = [[INSIDE]] * 5 + [[INSIDE, ANOTHER]] * 45
    assert alerts(views, zone="yard", cooldown=2.9) == [(0.2, 1), (3.2, 2)]


@pytest.mark.parametrize(
    ("between", "at", "count"),
    [
        ("22:00-06:00", "22:00", 1),
        ("22:00-06:00", "05:59", 1),
        ("22:00-06:00", "06:00", 0),
        ("22:00-06:00", "21:59", 0),
        ("9:00 – 17:30", "17:29", 1),
        ("9:00-17:30", "23:00", 0),
        ("18:00-24:00", "23:59", 1),
        ("18:00-00:00", "00:00", 0),
    ],
)
def test_its_hours_are_those_of_the_time_zone(between, at, count):
    assert len(alerts([[INSIDE]] * 3, at, between=between)) == count


def test_someone_who_is_there_when_its_hours_begin_raises_it():
    assert alerts([[INSIDE]] * 20, "21:59:58", between="22:00-06:00") == [(2, 1)]


def test_a_crossing_raises_it_in_its_direction():
    walk = [[(0, x, 800, 0.9)] for x in (*range(300, 700, 50), *range(700, 250, -50))]
    assert len(alerts(walk, line="gate", cooldown=0)) == 2
    assert alerts(walk, line="gate", direction="out") == alerts(walk, line="gate", cooldown=0)[1:]
    assert alerts(walk, line="gate", classes=["y"]) == alerts(walk, line="another") == []


def test_a_clock_that_is_set_back_ends_the_cooldown():
    scene = Scene(query_with({}))
    for start in (5000, 1000):
        for time in (start, start + 0.2):
            scene.observe(frame(INSIDE), time)
        scene.lose(time)
    assert [each.time for each in scene.take_events() if each.type == "alert"] == [5000.2, 1000.2]


def test_time_passes_while_the_network_is_skipped():
    scene = Scene(query_with({"for_seconds": 3}))
    for time in (0, 0.2):
        scene.observe(frame(INSIDE), time)
    assert not scene.has_alert
    scene.hold(3.2)
    assert scene.has_alert


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"between": "22-6"}, "two times of day"),
        ({"between": "22:00-25:00"}, "two times of day"),
        ({"between": "06:00-06:00"}, "the same"),
        ({"zone": "a", "line": "b"}, "not both"),
        ({"direction": "in"}, "needs a line"),
        ({"line": "a", "for_seconds": 2}, "needs a zone"),
    ],
)
def test_a_rule_that_cannot_be_met_is_refused(rule, cause):
    with pytest.raises(ValidationError, match=cause):
        Rule(camera="a", **rule)


def test_its_classes_are_ones_that_its_camera_and_zone_see():
    assert with_labels(query_with({"classes": [1]}), ("x", "y")).rules["night"].classes == ["y"]
    only_x = {"yard": {"points": REGIONS["zones"]["yard"], "classes": ["x"]}}
    for more in ({"classes": ["x"]}, {"zones": only_x}):
        with pytest.raises(OptionError, match="the alert night counts y"):
            with_labels(query_with({"zone": "yard", "classes": ["y"]}, **more), ("x", "y"))
    with pytest.raises(OptionError, match="no class 'z'"):
        with_labels(query_with({"classes": ["z"]}), ("x", "y"))
