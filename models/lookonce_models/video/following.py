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
from lookonce_client.results import Result, StreamResult
from lookonce_models.postprocess.scene import Scene, options_for
from lookonce_models.utils.arrays import Pixels
from lookonce_models.video.camera import Camera
from lookonce_models.video.frames import Frame
from lookonce_models.video.locations import Location, locate, public_name
from lookonce_models.video.reading import Video
from lookonce_models.video.snapshots import Snapshots

Detect = Callable[[ImageLike, Query], Result]
Answer = tuple[Frame, Pixels, StreamResult]

SECONDS_TO_NOTICE = 0.2
SNAPSHOTS_A_SECOND = 5

log = logging.getLogger("lookonce")


def follow(
    source: str | int | Path,
    detect: Detect,
    query: StreamQuery,
    threads: int,
    stop: Event | None = None,
) -> Generator[StreamResult, None, None]:
    """The results for a video file or a camera, whichever the source is."""
    location = locate(source)
    video = Video(location) if Snapshots.fetch_once(location) is None else None
    if video and not video.is_live:
        answers = follow_file(video, detect, query, threads)
    else:
        answers = follow_camera(
            public_name(location), location, video, detect, query, stop or Event()
        )
    with closing(answers):
        for _, pixels, result in answers:
            notebook.remember(result, pixels)
            yield result


def follow_file(
    video: Video, detect: Detect, query: StreamQuery, threads: int, *, with_sound: bool = False
) -> Generator[Answer, None, None]:
    """Answer every frame, in order, and then close the video."""
    scene, options = Scene(query), options_for(query)

    def look_at(frame: Frame) -> tuple[Frame, Pixels, Result]:
        pixels = frame.pixels()
        return frame, pixels, detect(pixels, options)

    with video:
        answers = in_order(look_at, video.frames(with_sound=with_sound), threads)
        for number, (frame, pixels, result) in enumerate(answers):
            yield frame, pixels, scene.answer(result, frame.time, number)


def follow_camera(
    name: str,
    location: Location,
    video: Video | None,
    detect: Detect,
    query: StreamQuery,
    stop: Event,
) -> Generator[Answer, None, None]:
    """Answer the newest frame, each time the caller is ready for one, until `stop`.

    It takes over the open `video`. A camera that is lost is logged, and tried again.
    """
    scene, options, answered, told = Scene(query), options_for(query), 0, None
    with Camera(location, SNAPSHOTS_A_SECOND, video) as camera:
        while not stop.is_set():
            if frame := camera.look(SECONDS_TO_NOTICE):
                pixels, number, told = frame.pixels(), camera.received - 1, None
                result = detect(pixels, options)
                yield frame, pixels, scene.answer(result, frame.time, number, number - answered)
                answered += 1
            elif camera.fault and not told:
                told = camera.fault
                log.warning("%s is lost, and will be tried again: %s", name, told)
