"""Read frames from a video file or a camera, and write them to a file."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from lookonce_models.errors import ImageError
from lookonce_models.utils.arrays import Pixels

SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".ts", ".mts",
    ".m2ts", ".flv", ".3gp",
)  # fmt: skip
WHOLE_ENOUGH = 0.9
# For cameras that state no rate.
USUAL_RATE = 30.0

# We report a bad file ourselves, in one line.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Video:
    """Reads frames from a file, a camera's number, or a stream's URL."""

    def __init__(self, source: Path | int | str) -> None:
        self._capture = cv2.VideoCapture(source if isinstance(source, int) else str(source))
        if not self._capture.isOpened():
            raise ImageError("cannot be opened as a video or a camera")
        self._is_live = not isinstance(source, Path)
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = self.rate if 0 < self.rate <= 1000 else USUAL_RATE
        # Containers only estimate this.
        self.length = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))) or None

    def frames(self) -> Iterator[Pixels]:
        """Each frame, upright and in RGB order."""
        count, seconds = 0, 0.0
        try:
            while (frame := self._capture.read()[1]) is not None:
                count, seconds = count + 1, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)
        finally:
            self._capture.release()
        if not count or (self._is_live and not self.length):
            raise ImageError(f"it stopped giving frames after {count}")
        # Where the rate varies, the count of frames misleads and the time reached does not.
        if max(count, seconds * self.rate + 1) < WHOLE_ENOUGH * (self.length or 0):
            raise ImageError(f"the video is cut short, after {count} of about {self.length} frames")


class VideoFile:
    """An MP4 file, as large as its first frame."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._writer = cv2.VideoWriter()

    def write(self, pixels: Pixels) -> None:
        if not self._writer.isOpened():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            if not self._writer.open(str(self._path), codec, self._rate, pixels.shape[1::-1]):
                raise OSError(f"cannot write {self._path}")
        self._writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self._writer.release()
