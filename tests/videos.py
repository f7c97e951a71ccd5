"""Small video files, made for the tests."""

from fractions import Fraction

import av
import numpy as np

from lookonce_models.video.reading import Video


def write_video(path, frames, times=None, codec="h264", sound=0, aspect=1, turn=None, **options):
    """`sound` is seconds of a tone, and `turn` is FFmpeg's rotation and horizontal flip."""
    with av.open(f"file:{path}", "w", options=options) as file:
        stream = file.add_stream(codec, 25)
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        tone = (
            file.add_stream("mp2" if codec.startswith("mpeg") else "aac", 44_100) if sound else None
        )
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = round(1000 * times[number]) if times else number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if tone:
            wave = np.float32(np.sin(np.arange(round(44_100 * sound)) / 16) / 2)[None]
            samples = av.AudioFrame.from_ndarray(wave, "fltp", "mono")
            samples.sample_rate, samples.pts = 44_100, 0
            file.mux([*tone.encode(samples), *tone.encode()])
    return path


def frames_of(path):
    with Video(path) as video:
        yield from video.frames()


def pixels_of(path):
    return (frame.pixels() for frame in frames_of(path))
