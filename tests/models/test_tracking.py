import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookonce_client.options import StreamQuery
from lookonce_models.errors import OptionError
from lookonce_models.postprocess.detections import NO_TRACK
from lookonce_models.watching.regions import clearance_of
from lookonce_models.watching.scene import Scene
from lookonce_models.watching.tracking import Tracker
from tests.scripted import frame

GATE, TILL = {"gate": [[0.5, 0], [0.5, 1]]}, {"till": [[0.4, 0.5], [0.7, 0.5], [0.7, 1], [0.4, 1]]}


def ids(frames, times=None):
    tracker = Tracker()
    tracked = [
        tracker.update(each.detections, times[number] if times else number / 5).track_id.tolist()
        for number, each in enumerate(frames)
    ]
    return [tuple(None if each == NO_TRACK else each for each in row) for row in tracked]


def told(scene):
    return [each.direction or each.type for each in scene.take_events()]


def story(places, **options):
    """The scene and its events, for one object that stands at each place in turn, or is unseen."""
    scene = Scene(StreamQuery(**options))
    for number, place in enumerate([*places, *[None] * 11]):
        scene.observe(frame((0, *place, 0.9)) if place else frame(), number / 5)
    return scene, told(scene)


def path(start, end, step=50, y=800):
    return [(x, y) for x in range(start, end, step if end > start else -step)]


@pytest.mark.parametrize("kept", [1, 0.4, 0.15])
def test_ids_last_while_frames_are_dropped(kept):
    chance = random.Random(0)
    times = [step / 30 for step in range(120) if chance.random() < kept]
    frames = [frame((0, 200 * t, 350, 0.9), (0, 900 - 200 * t, 900, 0.8)) for t in times]
    assert set(ids(frames, times)[1:]) in ({(1, 2)}, {(2, 1)})


def test_objects_that_pass_through_each_other_keep_their_ids():
    frames = [frame((0, 200 + 60 * n, 800, 0.9), (0, 830 - 60 * n, 800, 0.8)) for n in range(11)]
    assert set(ids(frames)[1:]) in ({(1, 2)}, {(2, 1)})


def test_an_object_that_moves_on_while_it_is_hidden_keeps_its_id():
    frames = [frame(*[(0, 100 + 50 * n, 800, 0.9)] * (n not in range(6, 14))) for n in range(16)]
    assert ids(frames)[-2:] == [(1,), (1,)]


def test_an_object_that_stops_while_it_is_hidden_keeps_its_id():
    walking = [frame((0, 100 + 50 * n, 800, 0.9)) for n in range(6)]
    assert ids([*walking, *(frame() for _ in range(8)), frame((0, 350, 800, 0.9))])[-1] == (1,)


def test_neighbours_whose_boxes_overlap_keep_their_ids():
    frames = [frame((0, 400, 800, 0.9), (0, 460, 800, 0.8)) for _ in range(5)]
    assert set(ids(frames)[1:]) in ({(1, 2)}, {(2, 1)})


def test_a_weak_box_starts_no_track_and_continues_only_one_that_it_fits_well():
    assert ids([frame((0, 100, 400, 0.3)) for _ in range(3)]) == [(None,)] * 3
    frames = [frame((0, 100, 400, 0.9)), frame((0, 100, 400, 0.9)), frame((0, 190, 400, 0.3))]
    assert ids(frames)[-1] == (None,)


def test_an_id_outlasts_a_weak_or_missing_detection():
    sure, weak = (0, 100, 400, 0.9), (0, 100, 400, 0.15)
    frames = [frame(sure), frame(sure), frame(weak), frame(), frame(), frame(sure)]
    assert ids(frames) == [(None,), (1,), (1,), (), (), (1,)]


def test_a_false_alarm_in_single_frames_never_has_an_id():
    assert set(ids([frame(*[(0, 100, 400, 0.9)] * (number % 2)) for number in range(9)])) == {
        (),
        (None,),
    }


@pytest.mark.parametrize(("gap", "rate", "last"), [(1.9, 100, 1), (2.1, 5, 2), (60, 0, 2)])
def test_a_track_is_forgotten_by_time_whatever_the_rate(gap, rate, last):
    unseen = [0.1 + step / rate for step in range(1, int(gap * rate))]
    times = [0, 0.1, *unseen, 0.1 + gap, 0.2 + gap]
    assert ids([frame(*[(0, 100, 400, 0.9)] * (t not in unseen)) for t in times], times)[-1] == (
        last,
    )


@pytest.mark.parametrize("seconds", [3, 600])
def test_rare_frames_are_still_tracked(seconds):
    here = (0, 100, 400, 0.9)
    frames = [frame(here), frame(here), frame(), frame(here)]
    assert ids(frames, [seconds * number for number in range(4)]) == [(None,), (1,), (), (1,)]


def test_classes_never_share_a_track():
    followed = ids([frame((class_id, 100, 400, 0.9)) for class_id in (0, 0, 1, 1)])
    assert (followed[1], followed[3]) == ((1,), (2,))


def test_boxes_under_the_confidence_keep_a_track_but_are_not_reported():
    query = StreamQuery(confidence=0.6, zones=TILL)
    scene, scores = Scene(query), [0.5, 0.5, 0.7, 0.7, *[0.15] * 20]
    replies = [scene.answer(frame((0, 500, 800, s)), n / 5, n) for n, s in enumerate(scores)]
    assert scene.options.confidence == 0.1
    assert [len(reply.detections) for reply in replies] == [0, 0, 1, 1, *[0] * 20]
    assert [reply.zones["till"] for reply in replies] == [{}] * 3 + [{"x": 1}] * 21


@given(st.randoms(use_true_random=False), st.sampled_from([800, 1000]), st.booleans())
def test_one_passage_is_one_event_despite_jitter_and_misses(chance, y, backwards):
    places = [*path(150, 500, y=y), *[(500, y)] * 30, *path(500, 900, y=y)]
    places = [(x + chance.uniform(-35, 35), y) for x, y in places]
    missed = chance.randrange(3, len(places) - 6)
    places[missed : missed + 3] = [None] * 3
    _, events = story(places[::-1] if backwards else places, lines=GATE, zones=TILL)
    assert sorted(events) == sorted(
        ["appeared", "entered", "out" if backwards else "in", "exited", "left"]
    )


@pytest.mark.parametrize(
    ("line", "places", "crossings"),
    [
        ([[0.5, 1], [0.5, 0]], path(200, 800), ["out"]),
        ([[0.5, 0], [0.5, 1]], path(200, 800) + path(800, 200), ["in", "out"]),
        ([[0.5, 0], [0.5, 1]], path(200, 530, 10) + path(530, 200), []),
        ([[0.5, 0], [0.5, 0.7]], path(200, 800), []),
        ([[0.5, 0.9], [0.5, 1]], path(200, 800), []),
        ([[0.5, 0], [0.5, 0.7]], [(430, 620), (570, 740)], ["in"]),
        ([[0.5, 0], [0.5, 1]], [(440, 800), (560, 800)], ["in"]),
        ([[0.5, 0], [0.5, 1]], path(80, 1000, 270), ["in"]),
        ([[1, 0.6], [0, 0.6]], [(500, y) for y in range(400, 900, 50)], ["in"]),
    ],
    ids=[
        "swapped",
        "there and back",
        "turns on it",
        "past its end",
        "before its start",
        "aslant, close to its end",
        "in two frames",
        "running",
        "downwards",
    ],
)
def test_what_counts_as_a_crossing(line, places, crossings):
    scene, events = story(places, lines={"a": line})
    assert events == ["appeared", *crossings, "left"]
    assert scene.lines == {"a": {way: crossings.count(way) for way in ("in", "out")}}


def test_standing_on_a_zones_edge_is_one_visit_that_ends_with_the_track():
    scene, events = story([(400 + 30 * (-1) ** step, 800) for step in range(40)], zones=TILL)
    assert (events, scene.zones) == (["appeared", "entered", "exited", "left"], {"till": {}})


@pytest.mark.parametrize(
    ("away", "visits"),
    [([(320, 800)] * 2, 1), ([(320, 800)] * 3, 2), ([(370, 800)] * 9, 1)],
    ids=["clear for 0.4 s", "clear for 0.6 s", "long, but not clear"],
)
def test_a_visit_ends_only_after_half_a_second_clear_of_the_zone(away, visits):
    inside = [(420, 800)] * 3
    _, events = story([*inside, *away, *inside], zones=TILL)
    assert events == ["appeared", *["entered", "exited"] * visits, "left"]


def test_an_object_stands_on_the_bottom_of_its_box():
    assert "entered" in story([(500, 520)] * 2, zones=TILL)[1]
    assert "entered" in story([(500, 1001)] * 2, zones=TILL)[1]
    top = {"top": [[0, 0], [1, 0], [1, 0.7], [0, 0.7]]}
    assert "entered" not in story([(500, 800)] * 2, zones=top)[1]


@pytest.mark.parametrize(("side", "clearance"), [(0.01, 0.02), (0.15, 0.03), (0.9, 0.05)])
def test_the_clearance_is_a_fifth_of_the_object_within_bounds(side, clearance):
    assert clearance_of(np.float32([0, 0, side, side])) == pytest.approx(clearance)


@pytest.mark.parametrize("cause", ["lost", "model", "labels"])
def test_nothing_is_counted_across_a_lost_camera_or_a_change_of_model(cause):
    scene = Scene(StreamQuery(lines=GATE, zones=TILL))
    for time in (0, 0.2):
        scene.observe(frame((0, 440, 800, 0.9)), time)
    if cause == "lost":
        scene.lose(0.3)
        assert (scene.zones, scene.findings) == ({"till": {}}, None)
    other = {"model": {"model": "two"}, "labels": {"labels": "z"}}.get(cause, {})
    for time in (0.4, 0.6):
        last = scene.observe(frame((0, 560, 800, 0.9), **other), time)
    assert told(scene) == ["appeared", "entered", "exited", "left", "appeared", "entered"]
    assert last.detections.track_id.tolist() == [2]


def test_a_track_outlasts_a_change_of_the_pictures_size():
    scene, large = Scene(StreamQuery(track=True)), frame((0, 800, 800, 0.9))
    halved = large.detections.with_boxes(large.detections.xyxy / 2)
    scene.observe(large, 0)
    scene.observe(replace(large, detections=halved, size=(500, 500)), 0.2)
    [appeared] = scene.take_events()
    assert appeared.box.xyxy == (362.5, 250, 437.5, 400)
    assert large.detections.track_id is None


def test_a_still_frame_is_skipped_only_while_no_track_is_in_doubt():
    scene, still = Scene(StreamQuery(track=True)), np.zeros((90, 160), np.uint8)
    here = frame((0, 500, 800, 0.9))

    def skips_after(findings, time, *waits):
        scene.can_skip(still, time)
        scene.observe(findings, time)
        return [scene.can_skip(still, time + wait) for wait in waits]

    assert skips_after(here, 0, 0.2) == [False]
    assert skips_after(here, 0.2, 3.9, 4.1, -1) == [True, False, False]
    assert skips_after(frame(), 0.4, 0.4, 0.6) == [True, False]
    scene.lose(0.5)
    assert not scene.can_skip(still, 0.6)


def test_a_line_that_stays_keeps_its_counts():
    scene, _ = story(path(200, 800), lines=GATE | {"moved": GATE["gate"]})
    scene.change(StreamQuery(lines=GATE | {"moved": [[0.4, 0], [0.4, 1]]}))
    assert [each["in"] for each in scene.lines.values()] == [1, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lines": {"a": [[320, 0], [320, 480]]}}, "less than or equal to 1"),
        ({"lines": {"a": [[0.5, 0.5], [0.5, 0.5]]}}, "the same point"),
        ({"lines": '{"a": [[NaN, 0], [1, 1]]}'}, "lines: a"),
        ({"zones": {"a": [[0, 0], [1, 1]]}}, "at least 3"),
        ({"zones": {"a": [[0, 0], [0.5, 0.5], [1, 1]]}}, "on one line"),
        ({"lines": '{"a": [[0, 0], [1, 1]], "a": [[0, 1], [1, 0]]}'}, "given twice"),
        ({"zones": "[" * 5000}, "nested too deeply"),
    ],
)
def test_a_bad_region_is_refused(options, cause):
    with pytest.raises(OptionError, match=cause):
        StreamQuery.parse(options)
