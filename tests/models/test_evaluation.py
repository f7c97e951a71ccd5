import contextlib
import io

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lookonce_models.datasets import Dataset, Sample
from lookonce_models.evaluation.scores import count_false_alarms, score, too_few_images
from lookonce_models.postprocess.detections import Detections

LEFT, RIGHT, BELOW, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [0, 20, 10, 30], [50, 50, 60, 60]


def sample(boxes, class_ids, difficult=None):
    flags = np.array(difficult or [False] * len(boxes))
    return Sample(None, 100, 100, np.float32(boxes), np.array(class_ids), flags)


def ranked(boxes, class_id=0):
    """In falling order of confidence."""
    return Detections(
        np.float32(boxes), np.linspace(0.9, 0.1, len(boxes)), np.full(len(boxes), class_id)
    )


def test_eleven_point_ap_counts_a_duplicate_as_false():
    dataset = Dataset(("dog",), [sample([LEFT, RIGHT], [0, 0])])
    report = score(dataset, [ranked([LEFT, LEFT, RIGHT])])
    assert report.map == pytest.approx(100 * (6 + 5 * 2 / 3) / 11, abs=0.01)


def test_difficult_objects_count_neither_way():
    dataset = Dataset(("dog",), [sample([LEFT, RIGHT, BELOW], [0, 0, 0], [True, False, True])])
    assert score(dataset, [ranked([LEFT, LEFT, RIGHT])]).map == 100


def test_a_class_that_is_missed_scores_0_and_one_that_is_absent_is_left_out():
    dataset = Dataset(("dog", "cat", "cow"), [sample([LEFT, RIGHT], [0, 1])])
    assert score(dataset, [ranked([LEFT])]).ap == {"dog": 100, "cat": 0}


def test_the_error_analysis():
    dataset = Dataset(
        ("dog", "cat", "car"), [sample([LEFT] * 5 + [RIGHT, BELOW], [0] * 5 + [1, 2])]
    )
    report = score(dataset, [ranked([LEFT, [0, 0, 10, 3], RIGHT, BELOW, FAR, FAR])])
    assert report.errors == dict.fromkeys(
        ["correct", "localisation", "similar", "other", "background"], 20
    )


def test_coco_style_ap_agrees_with_pycocotools():
    random = np.random.default_rng(0)
    samples, found, truths, results = [], [], [], []

    def records(number, xyxy, class_ids):
        xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]).tolist()
        rows = zip(xywh, class_ids.tolist(), strict=True)
        return [{"image_id": number, "bbox": box, "category_id": each} for box, each in rows]

    for number in range(41):
        corners = random.uniform(0, 50, (5, 2))
        boxes = np.hstack([corners, corners + random.uniform(25, 50, (5, 2))])
        samples.append(sample(boxes, random.integers(3, size=5)))
        rows = random.integers(5, size=9)
        xyxy, scores = np.float32(boxes[rows] + random.normal(0, 3, (9, 4))), random.random(9)
        found.append(Detections(xyxy, scores, samples[-1].class_id[rows]))
        truths += records(number, boxes, samples[-1].class_id)
        scored = zip(records(number, xyxy, found[-1].class_id), scores, strict=True)
        results += [record | {"score": each} for record, each in scored]

    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(41)],
        "categories": [{"id": number} for number in range(3)],
        "annotations": [t | {"id": n + 1, "iscrowd": 0, "area": 1} for n, t in enumerate(truths)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        reference.createIndex()
        evaluation = COCOeval(reference, reference.loadRes(results), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    ours = score(Dataset(("a", "b", "c"), samples), found, coco=True).coco
    assert list(ours.values()) == pytest.approx(100 * evaluation.stats[:3], abs=0.1)


def test_precision_and_recall_at_the_default_and_the_best_threshold():
    dataset = Dataset(("dog",), [sample([LEFT, RIGHT, BELOW], [0, 0, 0])])
    found = ranked([LEFT, RIGHT, FAR, FAR, FAR, FAR, FAR, FAR, BELOW])  # At 0.9, 0.8, ... 0.1.
    report = score(dataset, [found])
    usual, best = report.at_default["dog"], report.at_best["dog"]
    assert (usual.confidence, usual.precision, usual.recall) == (0.2, 25, 66.67)
    assert (0.7 < best.confidence < 0.8, best.precision, best.recall) == (True, 100, 66.67)


def test_false_alarms_count_boxes_and_images():
    found = [ranked([LEFT, RIGHT, BELOW]), ranked([LEFT, RIGHT])[1:], ranked([FAR] * 4)[2:3]]
    counts = [(each.confidence, each.boxes, each.images) for each in count_false_alarms(found)]
    assert counts == [(0.2, 3, 2), (0.5, 2, 1)]


def test_only_a_class_in_few_images_is_warned_of():
    both, dog = sample([LEFT, RIGHT], [0, 1]), sample([LEFT], [0])
    assert too_few_images(Dataset(("dog", "cat", "cow"), [both] * 10)) is None
    assert "show cat (9)." in too_few_images(Dataset(("dog", "cat"), [both] * 9 + [dog]))
