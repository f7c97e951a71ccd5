"""Stay connected to a stream or a snapshot URL, and keep only what its newest frame needs."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, Self

import av
import httpx

from lookonce_models.errors import CameraLostError, ImageError, LookonceError, TooLargeError
from lookonce_models.imaging import decoding
from lookonce_models.video.locations import Location
from lookonce_models.video.reading import (
    MAX_FRAME_PIXELS,
    SECONDS_UNTIL_STALLED,
    Converter,
    Frame,
    Video,
    seconds_at,
)

MAX_SNAPSHOT_BYTES = 100 * 2**20
JPEG_AND_PNG = (b"\xff\xd8\xff", b"\x89PNG")
# The wait before a new connection doubles, until one has given frames for a while.
FIRST_WAIT, MAX_WAIT, SECONDS_OF_FRAMES = 0.5, 10.0, 3.0
# Only a stream without key frames, which nobody looks at, gets this far.
MAX_PENDING = 1000

# httpx logs each request's whole URL, which a host program's logging would show.
_is_fetching = ContextVar("is_fetching", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_fetching.get())


class Snapshots:
    """Asks one URL for pictures, over one connection. Its errors never hold the URL."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._http = httpx.Client(timeout=SECONDS_UNTIL_STALLED, follow_redirects=True)

    @staticmethod
    def may_serve(location: object) -> bool:
        return isinstance(location, str) and location.lower().startswith(("http:", "https:"))

    @classmethod
    def fetch_once(cls, location: object) -> bytes | None:
        """The picture, if the location is the URL of one."""
        if not cls.may_serve(location):
            return None
        with closing(cls(str(location))) as snapshots:
            return snapshots.fetch()

    def close(self) -> None:
        self._http.close()

    def fetch(self) -> bytes | None:
        """The picture's file, or None if the URL gives something else, such as a stream."""
        token = _is_fetching.set(True)
        try:
            with self._http.stream("GET", self._url) as reply:
                challenge = reply.headers.get("www-authenticate", "").lower()
                if reply.status_code != 401 or "digest" not in challenge or self._http.auth:
                    return _picture_in(reply)
            url = httpx.URL(self._url)
            self._http.auth = httpx.DigestAuth(url.username, url.password)
            return self.fetch()
        except httpx.TimeoutException:
            raise ImageError(f"nothing came for {SECONDS_UNTIL_STALLED:g} s") from None
        except httpx.ConnectError as error:
            raise ImageError(f"cannot be reached: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise ImageError(f"cannot be fetched: {type(error).__name__}") from None
        finally:
            _is_fetching.reset(token)


def _picture_in(reply: httpx.Response) -> bytes | None:
    if not reply.is_success:
        raise ImageError(
            f"it answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}"
        )
    kind = reply.headers.get("content-type", "").lower()
    if kind.startswith(("multipart/", "video/")):
        return None
    data, due = bytearray(), monotonic() + SECONDS_UNTIL_STALLED
    for chunk in reply.iter_bytes():
        data += chunk
        if not (kind.startswith("image/") or data.startswith(JPEG_AND_PNG)):
            return None
        if len(data) > MAX_SNAPSHOT_BYTES:
            raise TooLargeError(f"the picture has over {MAX_SNAPSHOT_BYTES:,} bytes")
        if monotonic() > due:
            raise ImageError(f"the picture did not arrive within {SECONDS_UNTIL_STALLED:g} s")
    return bytes(data)


@dataclass
class Pending:
    """What has arrived since the last look, and how to make a frame of it."""

    decode: Callable[[list[Any], float], Frame | None]
    parts: list[Any] = field(default_factory=list)
    time: float = 0.0


class Camera:
    """A thread receives, and never waits for the decoder, so a camera cannot fall behind.

    Decoding is left to `look`, which skips all that came before the newest key frame.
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
        return pending.decode(pending.parts, pending.time) if pending else None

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
        if not video and Snapshots.may_serve(self._location):
            with closing(Snapshots(str(self._location))) as snapshots:
                self._poll(snapshots)
        while not self._closed.is_set():
            with video or Video(self._location) as opened:
                self._stream(opened)
            if opened.is_live:
                return
            self._closed.wait(1 / opened.rate)  # A file starts again.
            video = None

    def _poll(self, snapshots: Snapshots) -> None:
        """Return once the URL gives something other than a picture."""
        decode, due = partial(_decode_picture, Converter()), time.monotonic()
        patient_until = due
        while not self._closed.wait(due - time.monotonic()):
            due = time.monotonic() + self._interval
            try:
                picture = snapshots.fetch()
            except ImageError:  # A busy camera refuses now and then.
                if time.monotonic() > patient_until:
                    raise
                continue
            if picture is None:
                return
            self._add(decode, picture, stands_alone=True)
            patient_until = time.monotonic() + SECONDS_UNTIL_STALLED

    def _stream(self, video: Video) -> None:
        began = time.monotonic() - video.start
        for packet in video.packets():
            # A file stands in for a camera at its own speed.
            wait = 0 if video.is_live else began + seconds_at(packet) - time.monotonic()
            if self._closed.wait(min(wait, SECONDS_UNTIL_STALLED)):
                return
            self._add(video.newest_frame, packet, stands_alone=packet.is_keyframe)

    def _add(self, decode: Callable[..., Frame | None], part: object, stands_alone: bool) -> None:
        with self._arrival:
            if stands_alone or not self._pending or len(self._pending.parts) >= MAX_PENDING:
                self._pending = Pending(decode)
            self._pending.parts.append(part)
            self._pending.time, self.fault = time.time(), None
            self.received += 1
            self._arrival.notify()


def _decode_picture(convert: Converter, pictures: list[bytes], time: float) -> Frame:
    pixels = decoding.decode(pictures[-1], max_pixels=MAX_FRAME_PIXELS).pixels
    return Frame(av.VideoFrame.from_ndarray(pixels, "rgb24"), time, convert)
