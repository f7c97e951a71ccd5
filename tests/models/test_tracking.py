import random
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookonce_client.options import StreamQuery, window_of
from lookonce_models.errors import OptionError
from lookonce_models.postprocess.detections import NO_TRACK, Detections
from lookonce_models.watching.regions import clearance_of
from lookonce_models.watching.scene import Scene
from lookonce_models.watching.tracking import Tracker
from tests.scripted import frame, frame_of_boxes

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
    for number, place in enumerate([*places, *[None] * 16]):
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


def test_an_id_does_not_jump_to_a_box_of_a_very_different_size():
    near, far = (0, (400, 500, 550, 800), 0.9), (0, (410, 620, 540, 770), 0.9)
    assert ids([frame_of_boxes(each) for each in (near, near, far, far)]) == [
        (None,),
        (1,),
        (None,),
        (2,),
    ]


def test_a_second_box_of_one_object_starts_no_track():
    whole, shifted = (0, 400, 800, 0.9), (0, 460, 800, 0.5)
    assert ids([frame(whole)] * 2 + [frame(whole, shifted)] * 3)[-1] == (1, None)


@pytest.mark.parametrize("fps", [5, 30])
@pytest.mark.parametrize("way", [1, -1])
def test_a_car_that_comes_or_goes_along_a_road_keeps_its_id(way, fps):
    """It does 50 km/h, between 35 m and 7 m from the camera."""
    metres = np.linspace(35, 7, 2 * fps + 1)[::way]
    cars = [
        (0, (500 - 900 / m, 200 + 3500 / m, 500 + 900 / m, 200 + 5500 / m), 0.9) for m in metres
    ]
    _, events = watched(map(frame_of_boxes, cars), fps, lines={"a": [[0, 0.55], [1, 0.55]]})
    assert [kind for kind, _ in events].count("out" if way == 1 else "in") == 1


def test_neighbours_whose_boxes_overlap_keep_their_ids():
    frames = [frame((0, 400, 800, 0.9), (0, 460, 800, 0.8)) for _ in range(5)]
    assert set(ids(frames)[1:]) in ({(1, 2)}, {(2, 1)})


def test_a_weak_box_starts_no_track_and_continues_only_one_that_it_fits_well():
    assert ids([frame((0, 100, 400, 0.22)) for _ in range(3)]) == [(None,)] * 3
    frames = [frame((0, 100, 400, 0.9)), frame((0, 100, 400, 0.9)), frame((0, 190, 400, 0.15))]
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


@pytest.mark.parametrize(("gap", "rate", "last"), [(2.9, 100, 1), (3.1, 5, 2), (60, 0, 2)])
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


def watched(frames, fps=5, **options):
    """The replies to these frames, and each of their events as a kind and a label."""
    scene = Scene(StreamQuery.parse(options))
    replies = [scene.answer(each, number / fps, number) for number, each in enumerate(frames)]
    events = [event for reply in replies for event in reply.events or ()]
    return replies, [(each.direction or each.type, each.label) for each in events]


@pytest.mark.parametrize("step", [30, 110])
@pytest.mark.parametrize("has_both", [True, False])
def test_an_object_with_two_labels_has_one_track_and_its_usual_label(has_both, step):
    frames = [
        frame((int(n % 3 == 1), x, y, 0.9), *[(int(n % 3 != 1), x + 5, y, 0.8)] * has_both)
        for n, (x, y) in enumerate(path(100, 900, step))
    ]
    replies, events = watched(frames, lines=GATE)
    assert events == [("appeared", "x"), ("in", "x")]
    seen = [
        (each.label, each.class_id, each.track_id) for r in replies[1:] for each in r.detections
    ]
    assert seen == [("x", 0, 1)] * (len(frames) - 1)


def test_an_object_exits_a_zone_under_the_label_with_which_it_entered():
    frames = [frame((int(n > 1), 500, 800, 0.9)) for n in range(6)] + [frame()] * 30
    replies, _ = watched(frames, zones=TILL)
    assert replies[5].zones == {"till": {"y": 1}}
    assert replies[-1].totals.zones == {"till": {"x": {"in": 1, "out": 1}}}
    assert [each.label for reply in replies for each in reply.events if each.zone] == ["x", "x"]


@pytest.mark.parametrize("unseen", [0, 2])
def test_the_jump_of_a_file_that_starts_again_is_no_crossing(unseen):
    scene, places = Scene(StreamQuery(lines=GATE)), [*range(400, 601, 50)]
    for number, x in enumerate([*places, *[None] * unseen, 430, *places]):
        if number == len(places):
            scene.begin_again(number / 5)
        scene.observe(frame((0, x, 800, 0.9)) if x else frame(), number / 5)
    assert scene.lines == {"gate": {"in": 2, "out": 0}}


def test_a_zone_that_changes_is_exited_and_others_are_not():
    scene = Scene(StreamQuery(zones={"a": TILL["till"], "b": TILL["till"]}))
    for number in range(4):
        if number == 3:
            scene.take_events()
            scene.change(StreamQuery(zones={"a": TILL["till"], "b": [[0, 0], [1, 1], [0, 1]]}))
        scene.observe(frame((0, 500, 800, 0.9)), number / 5)
    assert [(each.type, each.zone) for each in scene.take_events()] == [
        ("exited", "b"),
        ("entered", "b"),
    ]


@pytest.mark.parametrize("is_sofa_seen", [True, False])
def test_someone_who_covers_a_sofa_is_not_taken_for_it(is_sofa_seen):
    sofa, person = (0, (400, 600, 700, 800), 0.9), (1, (410, 590, 690, 790), 0.6)
    views = [[sofa]] * 20 + [[sofa] * is_sofa_seen + [person]] * 5
    frames = [frame_of_boxes(*each, labels=("sofa", "person")) for each in views]
    replies, _ = watched(frames, zones=TILL)
    assert replies[-1].zones == {"till": {"sofa": 1, "person": 1}}


def test_a_rider_and_a_bicycle_stay_two_even_if_each_is_missed_in_turn():
    def riding(x, number):
        both = [(0, (x - 60, 450, x + 60, 750), 0.9), (1, (x - 100, 550, x + 100, 800), 0.8)]
        return frame_of_boxes(*{4: both[:1], 5: both[1:]}.get(number, both))

    replies, _ = watched([riding(x, n) for n, (x, _) in enumerate(path(200, 800))], lines=GATE)
    assert replies[-1].totals.lines == {"gate": {label: {"in": 1, "out": 0} for label in "xy"}}
    assert {each.track_id for reply in replies[1:] for each in reply.detections} == {1, 2}


@pytest.mark.parametrize(
    ("parked", "hidden", "visits"), [(3, 4, 1), (40, 25, 1), (40, 35, 2), (1, 4, 2)]
)
def test_what_has_stood_still_outlasts_an_occlusion(parked, hidden, visits):
    def car(left=450, right=650):
        return frame_of_boxes((0, (left, 700, right, 800), 0.9))

    covered = [car(left=left) for left in (490, 530, 570, 610)] + [car(625, 658)]
    uncovered = [car(right=right) for right in (490, 530, 570, 610, 650)]
    frames = [*[car()] * 5 * parked, *covered, *[frame()] * 5 * hidden, *uncovered]
    replies, _ = watched(frames, zones=TILL)
    assert replies[-1].totals.zones == {"till": {"x": {"in": visits, "out": visits - 1}}}


def test_what_stood_still_and_then_left_ends_as_soon_as_any_other():
    _, events = story([(500, 800)] * 50 + path(500, 700), zones=TILL)
    assert events == ["appeared", "entered", "exited", "left"]


@pytest.mark.parametrize(("people", "counted"), [(400, 400), (1100, 1000)])
def test_a_zone_counts_a_crowd_and_says_when_it_cannot(people, counted):
    corners = [(n % 40 * 25, n // 40 * 25) for n in range(people)]
    crowd = frame_of_boxes(*[(0, (x, y, x + 20, y + 20), 0.9) for x, y in corners])
    everywhere = {"all": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    assert Scene(StreamQuery(zones=everywhere)).options.max_detections >= counted
    replies, events = watched([crowd] * 2, zones=everywhere)
    assert (replies[-1].zones, len(replies[-1].detections)) == ({"all": {"x": counted}}, 300)
    assert events.count(("too_many_objects", None)) == (people > counted)


@pytest.mark.parametrize(("swing", "crossings"), [(45, 0), (55, 2)])
def test_feet_that_jump_over_a_level_line_do_not_cross_it(swing, crossings):
    bottoms = [500 - swing, 500, 500 + swing, 500] * 2
    frames = [frame_of_boxes((0, (480, 300, 520, y), 0.9)) for y in bottoms]
    replies, _ = watched(frames, lines={"kerb": [[0, 0.5], [1, 0.5]]})
    assert replies[-1].lines["kerb"]["out"] == crossings


def test_a_models_own_limit_on_boxes_is_told_once():
    full = replace(frame((0, 500, 800, 0.9)), box_limit=100)
    replies, _ = watched([full] * 3, zones=TILL)
    details = [each.detail for reply in replies for each in reply.events if each.detail]
    assert details == ["the model finds no more than 100 objects at once; try `tiles`"]


def seen_in_focus(scene, xyxy):
    """What a perfect model finds of one object, in the part that the scene asks for."""
    left, top, right, bottom = np.multiply(window_of(scene.options.focus), 1000)
    x1, y1, x2, y2 = np.clip(xyxy, [left, top] * 2, [right, bottom] * 2)
    return frame_of_boxes(*[(0, (x1, y1, x2, y2), 0.9)] * bool(x1 < x2 and y1 < y2))


@pytest.mark.parametrize("anchor", ["bottom", "centre"])
@pytest.mark.parametrize("limits", [{}, {"min_area": 0.25}, {"max_area": 0.25}])
@pytest.mark.parametrize("stop", [330, 500, 670])
@pytest.mark.parametrize(
    "regions", [{"lines": GATE}, {"zones": {"bay": [[0.45, 0.5], [0.55, 0.5], [0.5, 1]]}}]
)
def test_a_long_vehicle_counts_as_if_all_were_looked_at(regions, stop, limits, anchor):
    def totals(focus):
        scene = Scene(StreamQuery(**regions, **limits, anchor=anchor, focus=focus))
        for number, x in enumerate([*range(-400, stop, 40), *[stop] * 5]):
            scene.observe(seen_in_focus(scene, (x - 450, 400, x + 450, 800)), number / 5)
        return scene.totals

    assert totals("") == totals("0,0,1,1")


def test_a_vehicle_whose_front_had_another_label_keeps_its_track():
    front = [frame_of_boxes((1, (250, 400, x, 800), 0.9)) for x in (400, 500, 600)]
    whole = [frame_of_boxes((0, (0, 400, x, 800), 0.9)) for x in (700, 800, 900)]
    assert ids(front + whole) == [(None,), *[(1,)] * 5]


def test_the_part_is_narrow_again_once_a_long_vehicle_has_gone():
    scene, parts = Scene(StreamQuery(lines=GATE)), []
    for number, x in enumerate(range(-400, 3000, 80)):
        scene.observe(seen_in_focus(scene, (x - 450, 400, x + 450, 800)), number / 5)
        parts.append(scene.options.focus)
    assert [part for part, _ in groupby(parts)] == ["0.25,0,0.75,1", "0,0,1,1", "0.25,0,0.75,1"]


def test_each_zone_and_line_counts_its_own_classes():
    frames = [
        frame((0, x, 900, 0.9), (1, x, 550, 0.9), labels=("car", "motorbike"))
        for x, _ in path(200, 900)
    ]
    lines = GATE | {"bikes": {"points": GATE["gate"], "classes": ["motorcycle"]}}
    zones = {"cars": {"points": TILL["till"], "classes": "car"}}
    replies, _ = watched([*frames, *frames[-1:] * 3], lines=lines, zones=zones)
    once = {"in": 1, "out": 0}
    assert replies[-1].totals.model_dump() == {
        "lines": {"gate": {"car": once, "motorbike": once}, "bikes": {"motorbike": once}},
        "zones": {"cars": {"car": {"in": 1, "out": 1}}},
    }
    assert replies[-1].lines == {"gate": {"in": 2, "out": 0}, "bikes": once}


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        ({"ignore": [TILL["till"]]}, False),
        ({"ignore": [TILL["till"]], "anchor": "centre"}, True),
        ({"min_area": 0.05}, False),
        ({"max_area": 0.04}, False),
        ({"min_area": 0.04, "max_area": 0.05}, True),
    ],
)
@pytest.mark.parametrize("track", [True, False])
def test_boxes_are_left_out_by_place_and_size(options, is_kept, track):
    replies, _ = watched([frame((0, 500, 600, 0.9))] * 2, track=track, **options)
    assert len(replies[-1].detections) == is_kept


@pytest.mark.parametrize(("anchor", "inside"), [("bottom", {"x": 1}), ("center", {})])
def test_the_anchor_is_where_an_object_stands(anchor, inside):
    replies, _ = watched([frame((0, 500, 600, 0.9))] * 2, zones=TILL, anchor=anchor)
    assert replies[-1].zones == {"till": inside}


def test_a_camera_that_gets_too_few_looks_says_so_once_and_again_when_it_recovers():
    scene, time, changes = Scene(StreamQuery(track=True), fps=5), 0, []
    for fps in (5, 4, 1, 4, 5):
        for _ in range(10 * fps):
            scene.hold(time := time + 1 / fps)
        changes.append((told(scene), scene.pace.is_slow))
    slow, recovered = (["camera_slow"], True), (["camera_recovered"], False)
    assert changes == [([], False), ([], False), slow, ([], True), recovered]


@pytest.mark.parametrize(
    ("x", "looks", "is_urgent"), [(400, 1, True), (100, 1, False), (400, 15, False)]
)
def test_only_what_may_soon_cross_a_line_is_urgent(x, looks, is_urgent):
    scene = Scene(StreamQuery(lines=GATE))
    for number in range(looks):
        scene.observe(frame((0, x, 800, 0.9)), number / 5)
    assert scene.is_urgent == is_urgent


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


@pytest.mark.parametrize(("side", "clearance"), [(0.01, 0.03), (0.2, 0.04), (0.9, 0.05)])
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
        ({"min_area": 0.5, "max_area": 0.1}, "less than max_area"),
        ({"zones": "[" * 5000}, "nested too deeply"),
    ],
)
def test_a_bad_region_is_refused(options, cause):
    with pytest.raises(OptionError, match=cause):
        StreamQuery.parse(options)


@pytest.mark.parametrize(("label", "last_id"), [("car", 1), ("person", None)])
def test_only_a_person_cannot_jump_up_the_picture(label, last_id):
    tracker = Tracker()
    for number, top in enumerate([0.6, 0.6, 0.6, 0.45]):
        box = np.float32([[0.4, top, 0.5, top + 0.2]])
        found = Detections(box, np.float32([0.9]), np.array([0]), data={"label": np.array([label])})
        [track_id] = tracker.update(found, number / 5).track_id
    assert track_id == (last_id or NO_TRACK)
