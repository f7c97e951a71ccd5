"""Detect and track through a video or a camera's frames, on the caller's side."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from threading import Event

from lookonce_client import notebook
from lookonce_client.images import ImageLike
from lookonce_client.options import Query, StreamQuery
from lookonce_client.parallel import in_order
from lookonce_client.results import StreamResult
from lookonce_models.errors import CameraLostError
from lookonce_models.findings import Findings
from lookonce_models.utils.arrays import Pixels
from lookonce_models.video.camera import Camera
from lookonce_models.video.locations import Location, locate, public_name
from lookonce_models.video.reading import Frame, Video
from lookonce_models.video.web import fetch_picture
from lookonce_models.watching.scene import Scene

Find = Callable[[ImageLike, Query], Findings]
Answer = tuple[Frame, Pixels, StreamResult]

SECONDS_TO_NOTICE = 0.2
SNAPSHOTS_A_SECOND = 5

log = logging.getLogger("lookonce")


def follow(
    source: str | int | Path,
    find: Find,
    query: StreamQuery,
    threads: int,
    stop: Event | None = None,
) -> Generator[StreamResult, None, None]:
    """The results for a video file or a camera, whichever the source is."""
    location = locate(source)
    video = Video(location) if fetch_picture(location) is None else None
    answers = follow_source(public_name(location), location, video, find, query, threads, stop)
    with closing(answers):
        for _, pixels, result in answers:
            notebook.remember(result, pixels)
            yield result


def follow_source(
    name: str,
    location: Location,
    video: Video | None,
    find: Find,
    query: StreamQuery,
    threads: int,
    stop: Event | None = None,
) -> Generator[Answer, None, None]:
    """Answer all of a file's frames, or a camera's newest. It takes over the open `video`."""
    if video and not video.is_live:
        return _follow_file(video, find, Scene(query), threads)
    camera = Camera(location, SNAPSHOTS_A_SECOND, video)
    return _follow_camera(name, camera, find, Scene(query), stop or Event())


def _follow_file(
    video: Video, find: Find, scene: Scene, threads: int
) -> Generator[Answer, None, None]:
    def look_at(frame: Frame) -> tuple[Frame, Pixels, Findings]:
        pixels = frame.pixels()
        return frame, pixels, find(pixels, scene.options)

    with video:
        answers = in_order(look_at, video.frames(), threads)
        for number, (frame, pixels, findings) in enumerate(answers):
            yield frame, pixels, scene.answer(findings, frame.time, number)


def _follow_camera(
    name: str, camera: Camera, find: Find, scene: Scene, stop: Event
) -> Generator[Answer, None, None]:
    """Answer the newest frame, each time the caller is ready for one, until `stop`."""
    answered, is_lost = 0, False
    with camera:
        while not stop.is_set():
            try:
                frame = camera.look(SECONDS_TO_NOTICE)
            except CameraLostError as error:
                if not is_lost:
                    log.warning("%s is lost, and will be tried again: %s", name, error)
                    scene.lose(error.time)
                frame, is_lost = None, True
            if frame:
                pixels, number, is_lost = frame.pixels(), camera.received - 1, False
                findings = find(pixels, scene.options)
                yield frame, pixels, scene.answer(findings, frame.time, number, number - answered)
                answered += 1
