"""Stay connected to a stream or a snapshot URL, and keep only what its newest frame needs."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import av

from lookonce_models.errors import CameraLostError, ImageError, LookonceError
from lookonce_models.imaging import decoding
from lookonce_models.video.locations import SECONDS_UNTIL_STALLED, Location
from lookonce_models.video.reading import (
    MAX_FRAME_PIXELS,
    Converter,
    Frame,
    Video,
    seconds_at,
)
from lookonce_models.video.web import WebCamera, is_web

# The wait before a new connection doubles, until one has given frames for a while.
FIRST_WAIT, MAX_WAIT, SECONDS_OF_FRAMES = 0.5, 10.0, 3.0
# A packet this far from its time follows a gap or a jump in the times, and sets the pace anew.
MAX_SECONDS_OFF_PACE = 2.0


@dataclass
class Pending:
    """What has arrived since the last look, and how to make a frame of it."""

    decode: Callable[[list[Any], float], Frame | None]
    parts: list[Any] = field(default_factory=list)
    time: float = 0.0


class Camera:
    """A thread receives, and never waits for the decoder, so a camera cannot fall behind.

    Decoding is left to `look`, which skips all that the newest frame does not need.
    """

    def __init__(
        self, location: Location, snapshots_a_second: float, video: Video | None = None
    ) -> None:
        """`video` is the location, if it is open already."""
        self._location, self._interval, self._video = location, 1 / snapshots_a_second, video
        # Why there are no frames, until one comes.
        self.fault: str | None = None
        self._untold_loss: CameraLostError | None = None
        self.received = 0
        # The time of the first look since it connected, or since its file started again.
        self.began_at = 0.0
        self._decode: object = None
        self._pending: Pending | None = None
        self._arrival, self._closed = threading.Condition(), threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_receiving, name="lookonce-camera", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def look(self, timeout: float) -> Frame | None:
        """The newest frame, if one has come since the last look or comes in time.

        Raises once if the camera was lost since the last look, even if it is back by now.
        """
        with self._arrival:
            self._arrival.wait_for(lambda: self._pending, timeout)
            if loss := self._untold_loss:
                self._untold_loss = None
                raise loss
            pending, self._pending = self._pending, None
        if not pending:
            return None
        if pending.decode != self._decode:
            self._decode, self.began_at = pending.decode, pending.time
        return pending.decode(pending.parts, pending.time)

    def _keep_receiving(self) -> None:
        wait = FIRST_WAIT
        while not self._closed.is_set():
            began, before = time.monotonic(), self.received
            try:
                self._receive()
                fault = "the stream ended"
            except LookonceError as error:
                fault = str(error)
            except Exception as error:  # Its text might hold the URL.
                fault = f"an unexpected {type(error).__name__}"
            with self._arrival:
                self.fault, self._pending = fault, None
                self._untold_loss = self._untold_loss or CameraLostError(fault, time.time())
            if self.received > before and time.monotonic() - began > SECONDS_OF_FRAMES:
                wait = FIRST_WAIT
            self._closed.wait(wait)
            wait = min(2 * wait, MAX_WAIT)

    def _receive(self) -> None:
        video, self._video = self._video, None
        if not video and is_web(self._location):
            with closing(WebCamera(str(self._location))) as snapshots:
                self._poll(snapshots)
        while not self._closed.is_set():
            with video or Video(self._location, is_camera=True) as opened:
                self._stream(opened)
            if opened.is_live:
                return
            self._closed.wait(1 / opened.rate)  # A file starts again.
            video = None

    def _poll(self, snapshots: WebCamera) -> None:
        """Return at once if the URL gives no picture, since it may be a stream's."""
        decode, due = partial(_decode_picture, Converter()), time.monotonic()
        patient_until, before = due, self.received
        while not self._closed.wait(due - time.monotonic()):
            due = time.monotonic() + self._interval
            try:
                picture = snapshots.picture()
                if picture is None and self.received > before:
                    raise ImageError("it answered with something other than a picture")
            except ImageError:  # A busy camera refuses now and then.
                if time.monotonic() > patient_until:
                    raise
                continue
            if picture is None:
                return
            self._add(decode, picture, lambda pictures: pictures[-1:])
            patient_until = time.monotonic() + SECONDS_UNTIL_STALLED

    def _stream(self, video: Video) -> None:
        began = time.monotonic() - video.start
        for number, packet in enumerate(video.packets()):
            has_time = packet.pts is not None or packet.dts is not None
            due = seconds_at(packet) if has_time else video.start + number / video.rate
            # A file stands in for a camera at its own speed.
            wait = began + due - time.monotonic() if video.needs_pacing else 0
            if video.is_live and abs(wait) > MAX_SECONDS_OFF_PACE:
                began, wait = began - wait, 0
            if self._closed.wait(min(wait, SECONDS_UNTIL_STALLED)):
                return
            self._add(video.newest_frame, packet, video.needed)

    def _add(
        self,
        decode: Callable[..., Frame | None],
        part: object,
        needed: Callable[[list[Any]], list[Any]],
    ) -> None:
        with self._arrival:
            # A file that starts again has a new decoder.
            if not self._pending or self._pending.decode != decode:
                self._pending = Pending(decode)
            self._pending.parts.append(part)
            self._pending.parts = needed(self._pending.parts)
            self._pending.time, self.fault = time.time(), None
            self.received += 1
            self._arrival.notify()


def _decode_picture(convert: Converter, pictures: list[bytes], time: float) -> Frame:
    pixels = decoding.decode(pictures[-1], max_pixels=MAX_FRAME_PIXELS).pixels
    return Frame(av.VideoFrame.from_ndarray(pixels, "rgb24"), time, convert)
