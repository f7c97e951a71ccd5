"""A model that has no more boxes to give says so."""

import numpy as np
import pytest

from lookonce import Detector
from lookonce_models.findings import Findings
from tests.graphs import constant_model

EVERYWHERE = {"all": [[0, 0], [1, 0], [1, 1], [0, 1]]}


@pytest.mark.parametrize(
    ("people", "others", "limit"), [(100, 0, 100), (50, 50, 100), (50, 0, None)]
)
def test_a_zone_is_told_when_all_of_a_models_boxes_are_taken(tmp_path, cat, people, others, limit):
    rows = np.zeros((1, 100, 6))
    for number in range(people + others):
        y, x = 6 * np.array(divmod(number, 10))
        rows[0, number] = x, y, x + 5, y + 5, 0.9, number >= people
    metadata = {"names": "['person', 'car']", "end2end": "True"}
    detector = Detector(constant_model(tmp_path / "a.onnx", rows, metadata=metadata), device="cpu")
    result = detector.detect(cat, classes="person")
    assert (result.box_limit, "box_limit" in result.model_dump()) == (limit, bool(limit))
    assert Findings.from_result(result).box_limit == limit
    [first] = detector.stream([cat], zones=EVERYWHERE, classes="person")
    assert [each.type for each in first.events] == ["too_many_objects"] * bool(limit)


def test_an_ordinary_photo_is_far_from_the_limit(detector, astronaut):
    assert detector.detect(astronaut, confidence=0.001).box_limit is None
