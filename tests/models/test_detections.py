from dataclasses import replace

import numpy as np
import pytest

from lookonce_models.postprocess.detections import Detections
from lookonce_models.postprocess.merging import merge_tiles
from lookonce_models.postprocess.nms import suppress

FOUND = Detections(
    np.float32([[0, 0, 0.5, 0.5], [2, 2, 3, 3], [0.6, 0.6, 2, 2]]),
    np.float32([0.5, 0.7, 0.9]),
    np.intp([0, 1, 2]),
    np.intp([10, 11, 12]),
    {"pair": np.array([[0, 0], [1, 1], [2, 2]])},
)


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        (lambda found: found[np.array([True, False, True])], [0, 2]),
        (lambda found: Detections.merge([found[2:], found[:0], found[:1]]), [2, 0]),
        (lambda found: found.placed_in((0, 0, 10, 10)).clipped_to(10, 10), [0, 2]),
        (lambda found: suppress(found, 0.5, 2), [2, 1]),
        (lambda found: merge_tiles([found], [(0, 0, 9, 9)]), [0, 1, 2]),
    ],
    ids=["indexed", "merged", "placed and clipped", "suppressed", "tiled"],
)
def test_every_array_stays_with_its_box(change, rows):
    changed = change(FOUND)
    assert changed.class_id.tolist() == rows
    assert changed.track_id.tolist() == [10 + row for row in rows]
    assert changed.data["pair"].tolist() == [[row, row] for row in rows]


@pytest.mark.parametrize("lacking", [{"track_id": None}, {"data": {}}])
def test_a_merge_drops_no_array_in_silence(lacking):
    with pytest.raises(ValueError, match="the same arrays"):
        Detections.merge([replace(FOUND, **lacking), FOUND])
