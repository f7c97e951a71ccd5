"""Count with Roboflow's `trackers` and supervision's `LineZone`, and score tracks."""

from collections.abc import Mapping, Sequence

import numpy as np
import supervision as sv
from trackers import ByteTrackTracker
from trackers.eval import compute_clear_metrics, compute_identity_metrics

from lookonce_client.results import Ways
from lookonce_loadtest.cameras.labelled import Ends
from lookonce_models.findings import Findings
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Ints
from lookonce_models.watching.tracking import SECONDS_UNTIL_LOST

# Its own, of 0.6 and 0.7, are for far larger networks.
THRESHOLD = 0.35
# It counts a lost track's frames as if there were this many a second.
BUFFER_RATE = 30
# At five frames a second, this suits it best. With its own 1, every jitter is a crossing.
FRAMES_TO_CROSS = 4


class Counter:
    def __init__(self, lines: Mapping[str, Ends], size: tuple[int, int], fps: float) -> None:
        self._tracker = ByteTrackTracker(
            lost_track_buffer=round(SECONDS_UNTIL_LOST * BUFFER_RATE),
            frame_rate=fps,
            track_activation_threshold=THRESHOLD,
            high_conf_det_threshold=THRESHOLD,
        )
        self._lines = {}
        for name, ends in lines.items():
            start, end = (sv.Point(x * size[0], y * size[1]) for x, y in ends)
            self._lines[name] = sv.LineZone(
                start, end, [sv.Position.BOTTOM_CENTER], FRAMES_TO_CROSS
            )

    @property
    def lines(self) -> dict[str, Ways]:
        return {
            name: {"in": line.in_count, "out": line.out_count} for name, line in self._lines.items()
        }

    def observe(self, findings: Findings) -> Detections:
        found = findings.detections
        tracked = self._tracker.update(
            sv.Detections(found.xyxy, confidence=found.confidence, class_id=found.class_id)
        )
        for line in self._lines.values():
            line.trigger(tracked[tracked.tracker_id >= 0])
        return Detections(tracked.xyxy, tracked.confidence, tracked.class_id, tracked.tracker_id)


def mota_and_idf1(frames: Sequence[tuple[Ints, Ints, Floats]]) -> tuple[float, float]:
    """Each frame has its true ids, the tracker's, and the IoU of their boxes."""
    true_ids, ids, overlaps = map(list, zip(*frames, strict=True))
    overlaps = [np.asarray(each, np.float64) for each in overlaps]
    return (
        100 * compute_clear_metrics(true_ids, ids, overlaps)["MOTA"],
        100 * compute_identity_metrics(true_ids, ids, overlaps)["IDF1"],
    )
