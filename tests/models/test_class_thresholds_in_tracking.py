import numpy as np
import pytest

from lookonce_client.options import StreamQuery
from lookonce_models.watching.scene import Scene
from tests.scripted import frame

GATE = {"gate": [[0.5, 0], [0.5, 1]]}


def answers(frames, **options):
    scene = Scene(StreamQuery.parse({"lines": GATE, **options}))
    return [scene.answer(each, number / 5, number) for number, each in enumerate(frames)]


@pytest.mark.parametrize(("own", "usual"), [(0.6, 0.2), (0.15, 0.9), (0.05, 0.5), (0.4, 0.4)])
def test_a_classs_confidence_does_for_it_what_confidence_does(own, usual):
    scores = np.random.default_rng(0).uniform(0.05, 0.8, 40)
    frames = [frame((0, 100 + 20 * step, 500, score)) for step, score in enumerate(scores)]
    alone = answers(frames, confidence=own)
    assert answers(frames, confidence=usual, class_confidence={"x": own}) == alone
    assert answers(frames, confidence=own, class_confidence={"y": usual}) == alone
    assert alone[-1].lines["gate"] != {"in": 0, "out": 0}


def test_the_tracker_is_given_the_weak_boxes_of_every_class():
    options = Scene(StreamQuery(track=True, class_confidence={"x": 0.6, "y": 0.05})).options
    assert (options.confidence, options.class_confidence) == (0.1, {"x": 0.1, "y": 0.05})


@pytest.mark.parametrize(
    ("shift", "agnostic_nms", "threshold", "labels"),
    [(0, False, 0.9, "y"), (40, True, 0.9, "y"), (40, True, 0.5, "x"), (40, False, 0.5, "xy")],
)
def test_a_box_that_is_not_reported_hides_no_other(shift, agnostic_nms, threshold, labels):
    frames = [frame((0, 300, 500, 0.7), (1, 300 + shift, 500, 0.6))] * 2
    [_, last] = answers(frames, class_confidence={"x": threshold}, agnostic_nms=agnostic_nms)
    assert "".join(each.label for each in last.detections if each.track_id) == labels
