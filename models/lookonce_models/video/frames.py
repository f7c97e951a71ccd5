"""A decoded frame, which becomes RGB pixels only if something asks for them."""

from dataclasses import dataclass, field
from fractions import Fraction
from threading import Lock

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from lookonce_models.imaging.orientation import NO_TURN, Turn, turned
from lookonce_models.utils.arrays import Pixels

# In these, the first plane is the brightness, a byte for each pixel.
WITH_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}


class Converter:
    """Converts one source's frames. PyAV would set that up anew for each."""

    def __init__(self) -> None:
        self._reformatter, self._lock = VideoReformatter(), Lock()

    def __call__(self, stored: av.VideoFrame, form: str) -> Pixels:
        with self._lock:
            converted = self._reformatter.reformat(stored, format=form, threads=1)
        return np.asarray(converted.to_ndarray(), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """`time` is in seconds: from the start of a file, or for a camera, from 1970."""

    stored: av.VideoFrame
    time: float
    convert: Converter = field(default_factory=Converter)
    # A stored pixel's width over its height.
    stored_aspect: Fraction = Fraction(1)

    def pixels(self) -> Pixels:
        """Upright, in RGB order."""
        return turned(self.convert(self.stored, "rgb24"), self._turn)

    def brightness(self) -> Pixels:
        """Upright and grey. For the usual video, this copies nothing."""
        if self.stored.format.name not in WITH_LUMA:
            return turned(self.convert(self.stored, "gray"), self._turn)
        plane = self.stored.planes[0]
        rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
        return turned(rows[: plane.height, : plane.width], self._turn)

    @property
    def pixel_aspect(self) -> Fraction:
        """An upright pixel's width over its height."""
        return 1 / self.stored_aspect if self._turn[0] else self.stored_aspect

    @property
    def _turn(self) -> Turn:
        """The display matrix shows a stored (x, y) at (ax + cy, bx + dy)."""
        if (matrix := self.stored.side_data.get("DISPLAYMATRIX")) is None:
            return NO_TURN
        a, b, _, c, d = np.frombuffer(memoryview(matrix), np.int32, 5).tolist()
        return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
