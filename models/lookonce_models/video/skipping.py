"""Decide which of a camera's frames the network must see."""

import math

from lookonce_models.postprocess.tracking import Tracker
from lookonce_models.video.frames import Frame
from lookonce_models.video.motion import MotionDetector

SECONDS_BETWEEN_CHECKS = 4.0
# An object that stands still and was missed gets a few more chances before it is lost.
SECONDS_WHILE_MISSING = 0.5


class Skipper:
    """Skips a frame if nothing moves and no track is in doubt, but never for long."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._motion = tracker, MotionDetector()
        self._checked_at = -math.inf

    def can_skip(self, frame: Frame) -> bool:
        if self._motion.has_moved(frame.brightness()):
            return False
        seconds = SECONDS_WHILE_MISSING if self._tracker.has_missing else SECONDS_BETWEEN_CHECKS
        return not self._tracker.has_new and 0 <= frame.time - self._checked_at < seconds

    def accept(self, frame: Frame) -> None:
        """The network has seen the frame that could not be skipped, and the tracker its result."""
        self._checked_at = frame.time
        self._motion.accept(frame.time, (track.xyxy for track in self._tracker.tracks))
