"""Detect in files and videos, and write their annotated copies."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from lookonce.sources import Source
from lookonce_models.api.images import ImageLike
from lookonce_models.api.results import Result
from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.postprocess.tracking import Tracker
from lookonce_models.utils.parallel import in_order
from lookonce_models.video.opencv import Video, VideoFile

# Faults of one source, which leave the others worth doing.
BAD_INPUT = (ImageError, TooLargeError)


@dataclass(frozen=True)
class Outcome:
    """The result or error for an image, or for frame `frame` of a video's `frames`."""

    source: Source
    result: Result | Exception
    frame: int | None = None
    frames: int | None = None


@dataclass(frozen=True)
class Annotator:
    detect: Callable[[ImageLike], Result]
    threads: int
    track: bool = False

    def run(self, sources: Sequence[Source]) -> Generator[Outcome, None, None]:
        """An outcome for each image and each frame, in order."""
        for is_video, group in groupby(sources, lambda each: each.is_video):
            if not is_video:
                yield from in_order(self._image, group, self.threads)
                continue
            for each in group:
                try:
                    yield from self._video(each)
                except BAD_INPUT as error:
                    yield Outcome(each, error)

    def _image(self, each: Source) -> Outcome:
        if isinstance(each.location, Path) and each.location.is_dir():
            return Outcome(each, ImageError("the folder holds no images or videos"))
        try:
            result = self.detect(each.name)
        except BAD_INPUT as error:
            return Outcome(each, error)
        if each.target:
            each.target.parent.mkdir(parents=True, exist_ok=True)
            result.draw(each.name).save(each.target, quality=90)
        return Outcome(each, result)

    def _video(self, each: Source) -> Iterator[Outcome]:
        video, tracker = Video(each.location), Tracker() if self.track else None
        answers = in_order(lambda frame: (frame, self.detect(frame)), video.frames(), self.threads)
        with ExitStack() as stack:
            copy = each.target and stack.enter_context(closing(VideoFile(each.target, video.rate)))
            for number, (pixels, result) in enumerate(answers):
                if tracker:
                    tracker.follow(result)
                if copy:
                    copy.write(np.asarray(result.draw(pixels)))
                yield Outcome(each, result, number, video.length)
