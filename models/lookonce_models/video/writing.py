"""Write frames as H.264 in MP4, with their times, their shape and their sound."""

from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from lookonce_models.utils.arrays import Pixels
from lookonce_models.video.reading import Frame, Video

TICK = Fraction(1, 90_000)
SAMPLE_RATE = 48_000
# As numbered in H.273.
BT709, LIMITED_RANGE = 1, 1
# No frame waits in the encoder, and none is reordered, which would spoil uneven times.
ENCODING = {"preset": "veryfast", "tune": "zerolatency", "crf": "21"}
# Each second is whole on the disk, so a recording needs no ending.
IN_FRAGMENTS = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}


class VideoWriter:
    """An MP4 file, as large as its first frame.

    With a `source`, it is that video's copy. Without, it is a camera's recording, which survives
    a kill.
    """

    def __init__(self, path: Path, source: Video | None = None) -> None:
        self._path, self._source = path, source
        self._picture: av.VideoStream | None = None
        self._sound: av.AudioStream | None = None
        self._reformatter = VideoReformatter()
        self._resamplers: dict[object, av.AudioResampler] = {}
        self._start, self._last_tick, self._next_sample = 0.0, -1, 0

    def write(self, pixels: Pixels, frame: Frame) -> None:
        """Add pixels in the place of that frame."""
        stream = self._picture or self._open(pixels, frame)
        encoded = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, "rgb24"),
            stream.width,
            stream.height,
            stream.pix_fmt,
            dst_colorspace=BT709,
            dst_color_range=LIMITED_RANGE,
        )
        self._last_tick = max(round((frame.time - self._start) / TICK), self._last_tick + 1)
        encoded.pts, encoded.time_base = self._last_tick, TICK
        length = frame.stored.duration * (frame.stored.time_base or 0) if self._source else 0
        for packet in stream.encode(encoded):
            packet.duration = round(length / TICK)
            self._file.mux(packet)
        self._write_sound()

    def close(self) -> None:
        if self._picture:
            with self._file:
                self._write_sound()
                self._file.mux(self._picture.encode())
                self._file.mux(self._sound.encode() if self._sound else [])

    def _open(self, pixels: Pixels, frame: Frame) -> av.VideoStream:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        layout = {"movflags": "faststart"} if self._source else IN_FRAGMENTS
        self._file = av.open(f"file:{self._path}", "w", "mp4", container_options=layout)
        self._start = 0 if self._source else frame.time
        rate = Fraction(self._source.rate if self._source else 30).limit_denominator(1001)
        self._picture = stream = self._file.add_stream("h264", rate, ENCODING)
        stream.height, stream.width = pixels.shape[:2]
        # The usual layout has one colour for four pixels, so it cannot have an odd side.
        stream.pix_fmt = "yuv444p" if stream.height % 2 or stream.width % 2 else "yuv420p"
        encoder = stream.codec_context
        encoder.time_base, encoder.sample_aspect_ratio = TICK, frame.pixel_aspect
        encoder.colorspace, encoder.color_range = BT709, LIMITED_RANGE
        if self._source and self._source.has_sound:
            self._sound = self._file.add_stream("aac", SAMPLE_RATE)
        return stream

    def _write_sound(self) -> None:
        while self._source and self._sound and self._source.sound:
            stored = self._source.sound.popleft()
            due = round(((stored.time or 0) - self._source.start) * SAMPLE_RATE)
            # Follow a gap in the sound, but not the rounding of its times.
            if due > self._next_sample + SAMPLE_RATE / 20:
                self._next_sample = due
            for samples in self._resampled(stored):
                samples.pts, samples.time_base = self._next_sample, Fraction(1, SAMPLE_RATE)
                self._next_sample += samples.samples
                self._file.mux(self._sound.encode(samples))

    def _resampled(self, stored: av.AudioFrame) -> list[av.AudioFrame]:
        """A broadcast changes its kind of sound midway, which one resampler cannot follow."""
        kind = stored.format.name, stored.layout.name, stored.sample_rate
        if kind not in self._resamplers:
            self._resamplers[kind] = av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
        return self._resamplers[kind].resample(stored)
