from itertools import islice

import av
import numpy as np
import pytest

from lookonce_client.options import StreamQuery
from lookonce_loadtest.cameras import clips
from lookonce_models.video.reading import Frame
from lookonce_models.watching.scene import Scene
from tests.scripted import frame as findings
from tests.videos import frames_of

QUERY = StreamQuery(
    classes=["person", "car"],
    lines={"gate": [[0.5, 0], [0.5, 1]], "kerb": [[0, 0.6], [1, 0.6]]},
    zones={"right": [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]},
)


def inferred(pictures):
    """Whether the network would see each picture, at five a second, if it never finds anything."""
    scene, seen = Scene(QUERY), []
    for number, pixels in enumerate(pictures):
        frame = Frame(av.VideoFrame.from_ndarray(pixels, "rgb24"), number / 5)
        seen.append(not scene.can_skip(frame.brightness(), frame.time))
        if seen[-1]:
            scene.observe(findings(), frame.time)
    return seen


def test_noise_slow_light_and_a_clock_are_no_motion_but_a_small_object_is(wall):
    speck = np.zeros((12, 8, 3), np.uint8)
    places = clips.nobody(40) + clips.walk(0, 0.1, 1)
    pictures = islice(clips.film(wall, speck, places), 0, None, 3)
    seen = inferred(np.uint8(each * (1 - number / 500)) for number, each in enumerate(pictures))
    assert np.mean(seen[:200]) < 0.1
    assert max(np.diff(np.flatnonzero(seen))) <= 21
    assert all(seen[201:])


def counted_both_ways(detector, frames):
    """Each way's crossings, visits to the zone, and its share of frames that the network saw."""
    plain, skipping, seen = Scene(QUERY), Scene(QUERY), []
    for frame in frames:
        found = detector.find(frame.pixels(), plain.options)
        plain.observe(found, frame.time)
        seen.append(not skipping.can_skip(frame.brightness(), frame.time))
        if seen[-1]:
            skipping.observe(found, frame.time)
        else:
            skipping.hold(frame.time)
    visits = [
        [event.type for event in each.take_events() if event.zone] for each in (plain, skipping)
    ]
    assert (skipping.lines, skipping.zones, visits[1]) == (plain.lines, plain.zones, visits[0])
    return skipping, seen


def test_someone_who_stands_still_stays_counted(detector, wall, person, tmp_path):
    places = clips.walk(0.15, 0.8, 2) + clips.walk(0.8, 0.8, 20)
    clip = clips.write_clip(tmp_path / "a.mp4", clips.film(wall, person, places))
    scene, seen = counted_both_ways(detector, islice(frames_of(clip), 0, None, 3))
    assert (scene.zones, scene.lines["gate"]) == ({"right": {"person": 1}}, {"in": 1, "out": 0})
    assert np.mean(seen[10:]) <= 0.2


@pytest.mark.parametrize("clip", ["car-detection", "one-by-one-person-detection"])
def test_skipping_changes_no_count_on_real_clips(detector, shared, clip):
    scene, seen = counted_both_ways(
        detector, islice(frames_of(shared / f"video/{clip}.mp4"), 0, None, 2)
    )
    assert sum(sum(line.values()) for line in scene.lines.values()) >= 2
    assert not all(seen)
