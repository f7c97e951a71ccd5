"""What `Detector` and both clients do alike."""

import asyncio
import gc
import io
import pickle
import weakref
from itertools import count, islice, repeat

import numpy as np
import pytest
from PIL import Image, ImageSequence

from lookonce import AsyncClient, Client, Detector
from lookonce_models.errors import ImageError, OptionError
from tests.support import encoded
from tests.videos import write_video


class Blocking:
    """An `AsyncClient`, called as a `Client` is."""

    def __init__(self, url, runner):
        self._client, self._run = AsyncClient(url), runner.get_loop().run_until_complete

    def detect(self, image, **options):
        return self._run(self._client.detect(image, **options))

    def detect_many(self, images, **options):
        return self._each(self._client.detect_many(images, **options))

    def stream(self, source, **options):
        return self._each(self._client.stream(source, **options))

    def _each(self, results):
        try:
            while result := self._run(anext(results, None)):
                yield result
        finally:
            self._run(results.aclose())


@pytest.fixture(params=["Detector", "batches", "Client", "AsyncClient"])
def finder(request, rig, free_model):
    if request.param in ("Detector", "batches"):
        detector = Detector(free_model, device="cpu")
        if request.param == "batches":  # As on a GPU.
            detector.backend.shares_cores = False
        yield detector
    elif request.param == "Client":
        yield Client(rig().url)
    else:
        with asyncio.Runner() as runner:
            yield Blocking(rig().url, runner)


def blank(width):
    return np.zeros((8, width, 3), np.uint8)


def test_detect_many_is_lazy_and_in_order(finder):
    taken = count(8)
    results = finder.detect_many(map(blank, taken), classes="dog")
    assert [each.image.width for each in islice(results, 30)] == list(range(8, 38))
    results.close()
    assert next(taken) < 38 + 60


def test_a_bad_image_raises_in_its_turn(finder):
    widths = []
    with pytest.raises(ImageError):
        widths.extend(
            each.image.width for each in finder.detect_many([blank(8), blank(9), b"x", blank(10)])
        )
    assert widths == [8, 9]
    with pytest.raises(OptionError, match="expected an iterable of images"):
        list(finder.detect_many("photo.jpg"))


def test_an_iterable_may_reuse_its_image_or_fail(finder):
    def frames():
        pages, file = [Image.new("RGB", (width, 8)) for width in (8, 9, 10)], io.BytesIO()
        pages[0].save(file, "TIFF", save_all=True, append_images=pages[1:])
        yield from ImageSequence.Iterator(Image.open(file))
        raise EOFError

    widths = []
    with pytest.raises(EOFError):
        widths.extend(each.image.width for each in finder.detect_many(frames()))
    assert widths == [8, 9, 10]


def test_a_reused_buffer_gives_each_frames_own_answer(detector, cat, astronaut):
    def frames(buffer):
        for photo in [cat, astronaut] * 3:
            buffer[..., ::-1] = photo.resize((448, 448))
            yield buffer[..., ::-1]

    results = detector.detect_many(frames(np.empty((448, 448, 3), np.uint8)))
    assert [each.detections[0].label for each in results] == ["cat", "person"] * 3


def test_open_files_are_images(finder, photos):
    def opened():
        for path in sorted(photos.iterdir()):
            with path.open("rb") as file:
                yield file

    assert [each.image.width for each in finder.detect_many(opened())] == [451, 741, 512]
    Image.new("RGB", (30, 20)).save(just_written := io.BytesIO(), "PNG")
    assert finder.detect(just_written).image.width == 30
    with (photos / "cat.jpg").open() as text, pytest.raises(ImageError, match="mode 'rb'"):
        finder.detect(text)


def test_stream_takes_a_file_or_an_iterable(finder, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [blank(16)] * 3)
    for source in (str(clip), clip, repeat(blank(16), 3)):
        results = list(finder.stream(source, track=True, classes="dog"))
        assert [(each.frame, each.detections[0].track_id) for each in results] == [
            (0, None),
            (1, 1),
            (2, 1),
        ]


def test_a_result_gives_arrays_and_supervisions_type(detector, jpeg, expected):
    nothing, best = detector.detect(jpeg, confidence=1), expected.detections[0]
    assert (nothing.xyxy.shape, nothing.confidence.shape, nothing.class_id.shape) == (
        (0, 4),
        (0,),
        (0,),
    )
    assert len(nothing.to_supervision()) == 0
    [*_, tracked] = detector.stream([jpeg] * 2, track=True)
    xyxy, _, confidence, class_id, track_id, data = next(iter(tracked.to_supervision()))
    assert (*xyxy, confidence) == pytest.approx((*best.box.xyxy, best.confidence))
    assert (class_id, track_id, data["class_name"]) == (best.class_id, 1, "motorbike")


def test_a_notebook_shows_the_picture_but_results_hoard_no_frames(free_model, photos, cat):
    detector, frame = Detector(free_model), np.array(cat)
    from_path, from_array = detector.detect(photos / "cat.jpg"), detector.detect(frame)
    assert Image.open(io.BytesIO(from_array._repr_jpeg_())).size == cat.size
    assert pickle.loads(pickle.dumps(from_array)) == from_array

    watched = weakref.ref(frame)
    del frame
    later = [detector.detect(encoded(cat)) for _ in range(5)]
    gc.collect()
    assert (watched(), from_array._repr_jpeg_()) == (None, None)
    assert from_path._repr_jpeg_()
    assert later[-1]._repr_jpeg_()
