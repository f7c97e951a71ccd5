"""Film a figure that moves over a still background, as a shop's camera would."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from lookonce_models.utils.arrays import Pixels

RATE, SECONDS_BETWEEN_KEY_FRAMES = 15, 2
# Bits for each pixel of each frame: 2 Mbit/s at 720p.
BITS_A_PIXEL = 0.145
NOISE, NOISE_PATTERNS = 3.0, 16


def film(background: Pixels, figure: Pixels, places: Iterable[float | None]) -> Iterator[Pixels]:
    """A frame for each place of the figure's middle, from 0 at the left to 1 at the right.

    The frames have sensor noise and a clock.
    """
    (height, width), (rows, columns) = background.shape[:2], figure.shape[:2]
    random, top = np.random.default_rng(0), max(0, round(0.9 * height) - rows)
    noises = random.normal(0, NOISE, (NOISE_PATTERNS, height, width, 1)).round().astype(np.int16)
    noises = noises.repeat(3, axis=3)
    for number, place in enumerate(places):
        frame = background.copy()
        if place is not None:
            left = round(place * width - columns / 2)
            start, end = np.clip([left, left + columns], 0, width)
            frame[top : top + rows, start:end] = figure[:, start - left : end - left]
        clock, scale = f"12:{number // RATE // 60:02}:{number // RATE % 60:02}", height / 720
        cv2.putText(
            frame,
            clock,
            (width // 40, height // 14),
            cv2.FONT_HERSHEY_SIMPLEX,
            scale,
            (255, 255, 255),
            2,
        )
        yield np.asarray(
            cv2.add(frame, noises[random.integers(NOISE_PATTERNS)], dtype=cv2.CV_8U), np.uint8
        )


def walk(start: float, end: float, seconds: float) -> list[float | None]:
    return list(np.linspace(start, end, round(seconds * RATE)))


def nobody(seconds: float) -> list[float | None]:
    return [None] * round(seconds * RATE)


def write_clip(path: Path, frames: Iterable[Pixels]) -> Path:
    """Encode as cameras do: H.264 at a set bit rate, with no frame out of order."""
    options = {"preset": "veryfast", "bf": "0", "sc_threshold": "0"}
    with av.open(str(path), "w") as file:
        stream = file.add_stream("h264", RATE, options)
        stream.codec_context.gop_size = RATE * SECONDS_BETWEEN_KEY_FRAMES
        stream.codec_context.thread_count = 1  # Threads would cut each frame into slices.
        for number, pixels in enumerate(frames):
            if not number:
                stream.height, stream.width = pixels.shape[:2]
                stream.bit_rate = round(BITS_A_PIXEL * RATE * stream.height * stream.width)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())
    return path
