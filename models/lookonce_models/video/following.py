"""Detect and track through a video or a camera's frames, on the caller's side."""

import logging
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from threading import Event
from time import monotonic

from lookonce_client import recent_images
from lookonce_client.attempts import named
from lookonce_client.options import Query, StreamQuery
from lookonce_client.parallel import in_order
from lookonce_client.results import StreamResult
from lookonce_models.errors import CameraLostError, LookonceError
from lookonce_models.findings import Find, Findings
from lookonce_models.utils.arrays import Pixels
from lookonce_models.video.camera import Camera
from lookonce_models.video.locations import Location, locate, public_name
from lookonce_models.video.reading import Frame, Video
from lookonce_models.video.web import fetch_picture
from lookonce_models.watching.scene import Scene

Answer = tuple[Frame, Pixels, StreamResult]

SECONDS_TO_NOTICE = 0.2
SNAPSHOTS_A_SECOND = 5
# Some files keep their times in whole milliseconds.
ROUNDING_SECONDS = 0.001

log = logging.getLogger("lookonce")


def follow(
    source: str | int | Path,
    find: Find,
    query: StreamQuery,
    threads: int,
    stop: Event | None = None,
    fps: float | None = None,
) -> Generator[StreamResult, None, None]:
    """The results for a video file or a camera, whichever the source is."""
    location = locate(source)
    name = public_name(location)
    try:
        # This first request also raises if a URL is wrong, where a camera would keep trying.
        video = Video(location) if fetch_picture(location) is None else None
        answers = follow_source(name, location, video, find, query, threads, stop, fps)
        with closing(answers):
            for _, pixels, result in answers:
                with recent_images.keeping(result, pixels):
                    yield result
    except LookonceError as error:
        named(error, name)
        raise


def follow_source(
    name: str,
    location: Location,
    video: Video | None,
    find: Find,
    query: StreamQuery,
    threads: int,
    stop: Event | None = None,
    fps: float | None = None,
) -> Generator[Answer, None, None]:
    """Answer a file's frames, or a camera's newest, at up to `fps`. It takes over the `video`."""
    if video and not video.is_live:
        return _follow_file(video, find, Scene(query), threads, fps)
    camera, interval = Camera(location, fps or SNAPSHOTS_A_SECOND, video), 1 / fps if fps else 0
    return _follow_camera(name, camera, find, Scene(query), stop or Event(), interval)


def at_rate(frames: Iterable[Frame], fps: float | None) -> Iterator[tuple[int, Frame]]:
    """The first frame in each 1 / `fps` of a second, or else all, with their numbers."""
    last_period = -1
    for number, frame in enumerate(frames):
        period = math.floor((frame.time + ROUNDING_SECONDS) * fps) if fps else number
        if period > last_period:
            last_period = period
            yield number, frame


def find_ahead(
    frames: Iterable[tuple[int, Frame]], find: Find, scene: Scene, threads: int
) -> Iterator[tuple[int, Frame, Pixels, Findings]]:
    """What a look at each frame in turn would find, if the scene observes each before the next."""

    def look_at(numbered: tuple[int, Frame]) -> tuple[int, Frame, Pixels, Query, Findings]:
        pixels, options = numbered[1].pixels(), scene.options
        return *numbered, pixels, options, find(pixels, options)

    for number, frame, pixels, options, findings in in_order(look_at, frames, threads):
        is_current = options == scene.options
        yield number, frame, pixels, findings if is_current else find(pixels, scene.options)


def _follow_file(
    video: Video, find: Find, scene: Scene, threads: int, fps: float | None
) -> Generator[Answer, None, None]:
    with video:
        answers = find_ahead(at_rate(video.frames(), fps), find, scene, threads)
        for answered, (number, frame, pixels, findings) in enumerate(answers):
            yield frame, pixels, scene.answer(findings, frame.time, number, number - answered)


def _follow_camera(
    name: str, camera: Camera, find: Find, scene: Scene, stop: Event, interval: float
) -> Generator[Answer, None, None]:
    """Answer the newest frame, each time the caller is ready for one, until `stop`."""
    answered, is_lost, due = 0, False, monotonic()
    with camera:
        while not stop.wait(due - monotonic()):
            try:
                frame = camera.look(SECONDS_TO_NOTICE)
            except CameraLostError as error:
                if not is_lost:
                    log.warning("%s is lost, and will be tried again: %s", name, error)
                    scene.lose(error.time)
                frame, is_lost = None, True
            if frame:
                due = max(due + interval, monotonic())
                pixels, number, is_lost = frame.pixels(), camera.received - 1, False
                findings = find(pixels, scene.options)
                yield frame, pixels, scene.answer(findings, frame.time, number, number - answered)
                answered += 1
