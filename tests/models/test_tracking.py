import random

import pytest

from lookonce import Box, Detection, Result
from lookonce_models.postprocess.tracking import Tracker


def frame(*objects):
    detections = [
        Detection(
            label="x",
            class_id=class_id,
            confidence=score,
            box=Box(x1=x, y1=y, x2=x + 80, y2=y + 80),
        )
        for class_id, x, y, score in objects
    ]
    timing = dict.fromkeys(["decode", "queue", "inference", "postprocess", "total"], 0)
    size = {"width": 640, "height": 480}
    return Result(model="x", image=size, detections=detections, batch_size=1, timing_ms=timing)


def ids(frames):
    tracker = Tracker()
    for each in frames:
        tracker.follow(each)
    return [tuple(detection.track_id for detection in each.detections) for each in frames]


@pytest.mark.parametrize("kept", [1, 0.4])
def test_ids_last_while_frames_are_dropped(kept):
    chance = random.Random(0)
    times = [time for time in range(120) if chance.random() < kept]
    followed = ids([frame((0, 4 * t, 50, 0.9), (0, 500 - 4 * t, 300, 0.8)) for t in times])
    assert set(followed[1:]) == {(1, 2)}


def test_an_id_outlasts_a_weak_or_missing_detection():
    sure, weak = (0, 100, 100, 0.9), (0, 100, 100, 0.25)
    frames = [frame(sure), frame(sure), frame(weak), frame(), frame(), frame(sure)]
    assert ids(frames)[1:] == [(1,), (1,), (), (), (1,)]


def test_classes_never_share_a_track():
    followed = ids([frame((class_id, 100, 100, 0.9)) for class_id in (0, 0, 1, 1)])
    assert (followed[1], followed[3]) == ((1,), (2,))
