"""Detect in files and videos, and write their annotated copies."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from threading import Event

import numpy as np

from lookonce.sources import Source
from lookonce_client.images import ImageLike
from lookonce_client.options import StreamQuery
from lookonce_client.parallel import in_order
from lookonce_client.results import Result
from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.findings import Find
from lookonce_models.utils.files import claim_unused, replacing
from lookonce_models.utils.parallel import interleaved

# Faults of one source, which leave the others worth doing.
BAD_INPUT = (ImageError, TooLargeError)


@dataclass(frozen=True)
class Outcome:
    """The result or error for an image, or for one of a video's `frames`."""

    source: Source
    result: Result | Exception
    image: ImageLike = b""
    frames: int | None = None


@dataclass(frozen=True)
class Annotator:
    find: Find
    query: StreamQuery
    threads: int
    fps: float | None = None
    _stop: Event = field(default_factory=Event)

    def run(self, sources: Sequence[Source]) -> Generator[Outcome, None, None]:
        """An outcome for each image and frame: of files in order, and of all cameras at once."""
        files = [each for each in sources if each.is_file]
        groups = [[each] for each in sources if not each.is_file] + [files] * bool(files)
        return interleaved([self._in_order(group) for group in groups], self._stop)

    def _in_order(self, sources: Sequence[Source]) -> Generator[Outcome, None, None]:
        for is_video, group in groupby(sources, lambda each: each.is_video):
            if not is_video:
                yield from in_order(self._file, group, self.threads)
                continue
            for each in group:
                try:
                    yield from self._snapshot(each) or self._video(each)
                except BAD_INPUT as error:
                    yield Outcome(each, error)

    def _file(self, each: Source) -> Outcome:
        try:
            if Path(each.name).is_dir():
                raise ImageError("the folder holds no images or videos")
            return self._image(each, Path(each.name), each.target)
        except BAD_INPUT as error:
            return Outcome(each, error)

    def _snapshot(self, each: Source) -> list[Outcome]:
        from lookonce_models.video.web import fetch_picture  # Photos need no httpx or FFmpeg.

        if (picture := fetch_picture(each.location)) is None:
            return []
        target = each.target and claim_unused(each.target.with_suffix(".jpg"))
        return [self._image(each, picture, target)]

    def _image(self, each: Source, image: ImageLike, target: Path | None) -> Outcome:
        findings = self.find(image, self.query.for_images)
        if self.query.leaves_boxes_out:
            from lookonce_models.watching.scene import Scene  # Other photos need no OpenCV.

            findings = Scene(self.query).select(findings)
        result = findings.result()
        if target:
            with replacing(target) as draft:
                result.draw(image).save(draft, quality=90)
        return Outcome(each, result, image)

    def _video(self, each: Source) -> Iterator[Outcome]:
        from lookonce_models.video.following import follow_source
        from lookonce_models.video.reading import Video
        from lookonce_models.video.writing import VideoWriter

        video = Video(each.location, with_sound=bool(each.target))
        answers = follow_source(
            each.name,
            each.location,
            video,
            self.find,
            self.query,
            self.threads,
            self._stop,
            self.fps,
        )
        frames = round(video.seconds * min(video.rate, self.fps or video.rate))
        with ExitStack() as stack:
            source = None if video.is_live else video
            # What a camera showed cannot be read again, so no earlier copy is replaced.
            target = each.target if each.is_file else each.target and claim_unused(each.target)
            copy = target and stack.enter_context(closing(VideoWriter(target, source)))
            for frame, pixels, result in stack.enter_context(closing(answers)):
                if copy:
                    copy.write(np.asarray(result.draw(pixels)), frame)
                yield Outcome(each, result, pixels, frames or None)
