"""Open a video file, a stream or a local camera, and decode its frames."""

import errno
import socket
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path
from threading import Lock
from time import monotonic, sleep
from typing import Self, cast
from urllib.parse import urlsplit

import av
import certifi
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.video.reformatter import VideoReformatter

from lookonce_models.errors import ImageError
from lookonce_models.imaging.orientation import NO_TURN, Turn, turned
from lookonce_models.utils.arrays import Pixels
from lookonce_models.video import causes
from lookonce_models.video.locations import DEVICE, SECONDS_UNTIL_STALLED, Location, scheme_of
from lookonce_models.video.packets import Packet, Skipper
from lookonce_models.video.tunnel import tunnel_to
from lookonce_models.video.web import WebCamera, is_web

# In these, the first plane is the brightness, a byte for each pixel.
WITH_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}
# Twice 8K. A decoder holds over a dozen frames at once.
MAX_FRAME_PIXELS = 2 * 7680 * 4320
# For sources that state no rate.
USUAL_RATE = 30
# A whole file may end this many frames before the length in its header.
FRAMES_OF_SLACK = 3
RTSP = ("rtsp", "rtsps")
DEVICES = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}")}
# A Mac's camera refuses FFmpeg's own rate of 29.97.
FOR_DEVICES = {"avfoundation": {"framerate": str(USUAL_RATE)}}
SECONDS_BETWEEN_POLLS = 0.005
# A camera may have changed its codec. A new connection gets longer, to wait for a key frame.
MAX_SECONDS_UNDECODED, MAX_SECONDS_TO_FIRST_FRAME = SECONDS_UNTIL_STALLED, 60.0
# UDP loses packets unnoticed, so it comes second. FFmpeg would study a stream for five seconds.
FOR_STREAMS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000", "fpsprobesize": "0"}
# For the connections that FFmpeg still makes itself, as for `rtmps`.
FOR_STREAMS |= {"tls_verify": "1", "ca_file": certifi.where()}
# FFmpeg can reuse only connections of its own. One segment in hand covers the wait for the next.
FOR_PLAYLISTS = {"http_persistent": "0", "http_multiple": "0", "live_start_index": "-2"}
NOT_A_VIDEO = "cannot be opened as a video: it is damaged, or another kind of file"
NO_DEVICE = "there is no such camera, or this program may not use it"
STATUSES: dict[type[Exception], int] = {
    av.HTTPBadRequestError: 400,
    av.HTTPUnauthorizedError: 401,
    av.HTTPForbiddenError: 403,
    av.HTTPNotFoundError: 404,
    av.error.HTTPTooManyRequestsError: 429,
    av.HTTPOtherClientError: 499,
    av.HTTPServerError: 500,
}
CAUSES: dict[type[Exception], str] = {
    av.ExitError: f"nothing came for {SECONDS_UNTIL_STALLED:g} s",
    av.InvalidDataError: "its data is not a video or a picture",
    av.EOFError: causes.HUNG_UP,
    av.ProtocolNotFoundError: "its URL begins with an unknown scheme; try rtsp:// or http://",
}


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
    """A decoded frame, which becomes RGB pixels only if something asks for them.

    `time` is in seconds: from the start of a file, or for a camera, from 1970.
    """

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


class Video:
    """An open source. Its errors never hold its URL."""

    def __init__(
        self, location: Location, *, with_sound: bool = False, is_camera: bool = False
    ) -> None:
        """With `is_camera`, even a file is decoded for its newest frame."""
        with ExitStack() as resources:
            try:
                self._container = _open(location, resources)
            except (av.FFmpegError, UnicodeError) as error:
                raise ImageError(_why_unopened(location, error)) from None
            self._resources = resources.pop_all()
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context:
            self.close()
            raise ImageError("holds no video that can be decoded")
        self._stream, self._decoder = stream, stream.codec_context
        self._decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._aspect, self._convert = stream.sample_aspect_ratio or Fraction(1), Converter()
        # Some cameras state a length in RTSP, but the server still sets the pace.
        is_rtsp = scheme_of(location) in RTSP
        self.is_live = is_rtsp or not (isinstance(location, Path) or self._container.duration)
        # Whether packets come faster than they are due: HLS brings seconds of them at once.
        self.needs_pacing = not self.is_live or self._container.format.name == "hls"
        self.needed = Skipper(self._decoder).needed
        self._patience, self._is_undecodable = MAX_SECONDS_TO_FIRST_FRAME, False
        self._failing_since: float | None = None
        # Threads would each hold back a frame of a camera.
        threads = int(self.is_live or is_camera)
        self._decoder.thread_type, self._decoder.thread_count = "AUTO", threads
        # A bare stream has no times, and FFmpeg calls its average rate 25 whatever it says.
        is_bare = Flags.no_timestamps in Flags(self._container.format.flags)
        average_rate = None if is_bare else stream.average_rate
        self.rate = float(average_rate or stream.guessed_rate or USUAL_RATE)
        self.start = (self._container.start_time or 0) / av.time_base
        self.seconds = (self._container.duration or 0) / av.time_base
        if self._container.format.name == "avi":  # FFmpeg shortens this to fit a cut file.
            self.seconds = max(self.seconds, float(stream.frames * (stream.time_base or 0)))
        self._sound_stream = self._container.streams.best("audio")
        self.has_sound = with_sound and bool(
            self._sound_stream and self._sound_stream.codec_context
        )
        # Filled by `frames`, if the sound was asked for.
        self.sound: deque[av.AudioFrame] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._resources, suppress(av.FFmpegError):
            self._container.close()

    def frames(self) -> Iterator[Frame]:
        """Every frame of a file. If it is cut short or damaged, an error follows the last."""
        count, damaged, is_cut = 0, 0, False
        time, step, reached = -1 / self.rate, 1 / self.rate, 0.0
        for packet in self._demux():
            if packet.size:
                is_cut = packet.is_corrupt
                reached = max(reached, seconds_at(packet) + _length(packet))
            if packet.stream is self._sound_stream and self.has_sound:
                with suppress(av.FFmpegError):
                    self.sound += cast(list[av.AudioFrame], packet.decode())
            elif packet.stream is self._stream:
                decoded = self._decode(packet)
                # A recording may begin between key frames.
                damaged += bool(count) and decoded is None
                for stored in decoded or ():
                    earlier, time = time, self._time_of(stored, time)
                    count, step = count + 1, max(step, time - earlier)
                    damaged += stored.is_corrupt
                    yield Frame(stored, time, self._convert, self._aspect)
        if is_cut or reached + FRAMES_OF_SLACK * step < self.seconds:
            raise ImageError(f"the video is cut short, after {count} frames")
        if damaged or not count:
            raise ImageError(f"the video is damaged; {count} frames could be read")

    def packets(self) -> Iterator[Packet]:
        """The picture's packets as they arrive, until the stream ends or stalls."""
        due = monotonic() + SECONDS_UNTIL_STALLED
        for packet in self._demux():
            # FFmpeg's own timeout is not enough: sound may go on arriving, and when it does
            # time out, it returns the packet that it was holding back.
            if monotonic() > due:
                raise ImageError(f"no picture came for {SECONDS_UNTIL_STALLED:g} s")
            if self._is_undecodable:
                raise ImageError(f"no frame could be decoded for {self._patience:g} s")
            if packet.stream is self._stream and packet.size:
                yield packet
                due = monotonic() + SECONDS_UNTIL_STALLED

    def newest_frame(self, packets: list[Packet], time: float) -> Frame | None:
        """Decode them, and give the last frame. Another thread may be reading meanwhile."""
        frames: list[av.VideoFrame] = []
        for packet in packets:
            frames = self._decode(packet) or frames
        if frames:
            self._failing_since, self._patience = None, MAX_SECONDS_UNDECODED
            return Frame(frames[-1], time, self._convert, self._aspect)
        self._failing_since = self._failing_since or monotonic()
        self._is_undecodable = monotonic() - self._failing_since > self._patience
        return None

    def _demux(self) -> Iterator[Packet]:
        due = monotonic() + SECONDS_UNTIL_STALLED
        while monotonic() < due:
            try:
                for packet in self._container.demux():
                    yield packet
                    due = monotonic() + SECONDS_UNTIL_STALLED
                return
            except BlockingIOError:  # A Mac's camera does not wait for its next frame.
                sleep(SECONDS_BETWEEN_POLLS)
            except av.FFmpegError as error:
                raise ImageError(f"it stopped giving frames: {_cause(error)}") from None
        raise ImageError(f"nothing came for {SECONDS_UNTIL_STALLED:g} s")

    def _decode(self, packet: Packet) -> list[av.VideoFrame] | None:
        try:
            return self._decoder.decode(packet)
        except av.FFmpegError:
            return None

    def _time_of(self, stored: av.VideoFrame, earlier: float) -> float:
        """Times always rise, whatever a file says."""
        stamp = stored.best_effort_timestamp
        time = -1 if stamp is None else float(stamp * (self._stream.time_base or 0)) - self.start
        return max(time, 0) if time > earlier else earlier + 1 / self.rate


def seconds_at(packet: Packet) -> float:
    """When a packet is due, on its source's own clock."""
    return float(max(packet.pts or 0, packet.dts or 0) * (packet.time_base or 0))


def _length(packet: Packet) -> float:
    return float((packet.duration or 0) * (packet.time_base or 0))


def _open(location: Location, resources: ExitStack) -> InputContainer:
    if isinstance(location, Path):  # Without `file:`, a name's colon would end a protocol.
        return av.open(f"file:{location}", metadata_errors="replace")
    if isinstance(location, str) and DEVICE.fullmatch(location):
        return av.open(location, format="v4l2", timeout=SECONDS_UNTIL_STALLED)
    if isinstance(location, int):
        kind, name = DEVICES.get(sys.platform, ("vfwcap", "{}"))
        return av.open(
            name.format(location),
            format=kind,
            container_options=FOR_DEVICES.get(kind),
            timeout=SECONDS_UNTIL_STALLED,
        )
    open_stream = partial(
        av.open, mode="r", metadata_errors="replace", timeout=SECONDS_UNTIL_STALLED
    )
    if is_web(location):
        camera = resources.enter_context(closing(WebCamera(location)))
        body = resources.enter_context(closing(camera.download()))
        return open_stream(
            body,
            format=body.format,
            container_options=FOR_STREAMS | FOR_PLAYLISTS,
            io_open=camera.download_part,
        )
    if scheme_of(location) == "rtsps":  # UDP would go round the tunnel.
        only_tcp = FOR_STREAMS | {"rtsp_transport": "tcp"}
        return open_stream(resources.enter_context(tunnel_to(location)), container_options=only_tcp)
    return open_stream(location, container_options=FOR_STREAMS)


def _why_unopened(location: Location, error: Exception) -> str:
    if isinstance(location, Path):
        is_unreadable = isinstance(error, av.InvalidDataError | av.EOFError)
        return NOT_A_VIDEO if is_unreadable else f"cannot be opened: {_cause(error)}"
    if not scheme_of(location):
        # On a Mac and on Windows, FFmpeg has one error for both.
        is_missing = getattr(error, "errno", None) in (errno.ENOENT, errno.EIO)
        return f"cannot be opened: {NO_DEVICE if is_missing else _cause(error)}"
    if status := STATUSES.get(type(error)):
        return causes.refusal(status, "@" in str(location))
    if isinstance(error, av.ExitError):
        return f"{causes.NO_ANSWER} within {SECONDS_UNTIL_STALLED:g} s"
    if isinstance(error, av.InvalidDataError) and scheme_of(location) in RTSP:
        return "it does not answer as an RTSP camera; is that its port for RTSP?"
    if getattr(error, "errno", None) == errno.EIO and not _has_known_host(str(location)):
        return causes.UNKNOWN_NAME
    return _cause(error)


def _has_known_host(url: str) -> bool:
    """FFmpeg has no error of its own for this."""
    try:
        return bool(socket.getaddrinfo(urlsplit(url).hostname, None))
    except (OSError, ValueError):
        return False


def _cause(error: Exception) -> str:
    return CAUSES.get(type(error)) or causes.cause_of(error)
