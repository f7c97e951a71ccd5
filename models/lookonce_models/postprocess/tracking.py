"""Follow objects from frame to frame, with ByteTrack."""

from functools import partial

from lookonce_models.api.results import Result
from lookonce_models.errors import OptionError

# A track starts on a box this confident. Weaker ones only extend an existing track.
SURE = 0.35
# As 1 − IoU. It is lenient, because an object moves far while frames are dropped.
LARGEST_COST = 0.9
FRAMES_UNTIL_LOST = 30
# Boxes are tracked in thousandths of the image, each class in its own part of a wide plane.
SCALE, CLASS_SPACING = 1000, 3000
# Matching takes cubic time, which a threshold of 0 would turn into seconds.
MOST_OBJECTS = 100


class Tracker:
    """Tracks the objects of one stream or video, whose frames it must see in order."""

    def __init__(self) -> None:
        try:
            from trackforge import BYTETRACK
        except ModuleNotFoundError:
            raise OptionError("tracking needs lookonce's `track` extra installed") from None
        self._start = partial(BYTETRACK, SURE, FRAMES_UNTIL_LOST, LARGEST_COST, det_thresh=SURE)
        self._last_id = 0
        self.reset()

    def reset(self) -> None:
        """End every track. No id is given out again."""
        self._tracker, self._id_offset = self._start(), self._last_id

    def follow(self, result: Result) -> None:
        """Set `track_id` on the detections that belong to a track."""
        across, down = SCALE / result.image.width, SCALE / result.image.height
        rows = []
        for detection in result.detections[:MOST_OBJECTS]:
            x1, y1, x2, y2 = detection.box.xyxy
            left = x1 * across + CLASS_SPACING * detection.class_id
            xywh = [left, y1 * down, max((x2 - x1) * across, 1), max((y2 - y1) * down, 1)]
            rows.append((xywh, detection.confidence, detection.class_id))
        for track_id, *_, index in self._tracker.update(rows):
            if index is not None:
                result.detections[index].track_id = self._id_offset + track_id
                self._last_id = max(self._last_id, self._id_offset + track_id)
