"""What `Detector` and both clients do alike."""

import asyncio
import gc
import io
import pickle
import tomllib
import weakref
from itertools import count, islice, repeat
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import lookonce
import lookonce_client
from lookonce import AsyncClient, Client, Detector
from lookonce_models.errors import ImageError, OptionError, TooLargeError
from tests.support import ROOT, encoded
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
    with pytest.raises(ImageError, match=r"^image 2: the data is not"):
        widths.extend(
            each.image.width for each in finder.detect_many([blank(8), blank(9), b"x", blank(10)])
        )
    assert widths == [8, 9]
    with pytest.raises(OptionError, match="expected an iterable of images"):
        list(finder.detect_many("photo.jpg"))


def test_errors_can_stand_in_for_results_and_name_their_images(finder, tmp_path):
    (bad := tmp_path / "bad.jpg").write_text("nonsense")
    missing = tmp_path / "missing.jpg"
    with bad.open() as text, bad.open("rb") as opened:
        images = [b"x", blank(8), bad, missing, text, opened, np.zeros((4, 4)), None, blank(9)]
        first, good, *errors, last = finder.detect_many(images, return_exceptions=True)
    assert (good.image.width, last.image.width) == (8, 9)
    sources = [0, *map(str, [bad, missing, bad, bad]), 6, 7]
    for error, source in zip([first, *errors], sources, strict=True):
        assert (type(error), error.source, error.__traceback__) == (ImageError, source, None)
        assert str(error).count(source if isinstance(source, str) else f"image {source}: ") == 1
    with pytest.raises(ImageError, match=r"bad\.jpg: the data"):
        finder.detect(bad)
    with pytest.raises(ImageError, match=r"^image 1: the data"):
        list(finder.stream([blank(8), b"x"]))
    with pytest.raises(OptionError, match=r"^classes: .* 'yeti'"):
        list(finder.detect_many([blank(8)], classes="yeti", return_exceptions=True))


def test_too_many_pixels_are_refused_before_they_are_copied(free_model):
    class Uncopied(Image.Image):
        size, copy = (100, 100), None

    detector = Detector(free_model, max_pixels=1000)
    vast = np.broadcast_to(np.uint8(0), (2**20, 2**20, 3))
    for image in (Uncopied(), vast):
        for each in (detector.detect_many, detector.stream):
            with pytest.raises(TooLargeError, match=r"^image 0: "):
                list(each([image]))


def test_classes_may_come_from_numpy_but_not_be_empty(finder):
    def labels(classes):
        return {each.label for each in finder.detect(blank(8), classes=classes).detections}

    for classes in (np.array([1, 11]), np.float32([1, 11]), [np.int64(1), "dog"], range(1, 12, 10)):
        assert labels(classes) == {"bicycle", "dog"}
    assert (labels(np.int64(11)), labels(0), len(labels(None))) == ({"dog"}, set(), 3)
    for nothing in ([], (), set(), np.array([], int), [""], ","):
        with pytest.raises(OptionError, match="classes: expected at least one class"):
            labels(nothing)


def test_each_class_may_have_its_own_confidence(finder, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [blank(16)] * 2)
    options = {"confidence": 0.95, "class_confidence": {np.int64(11): np.float32(0.5)}}
    results = [finder.detect(blank(8), **options), *finder.detect_many([blank(8)], **options)]
    for source in (clip, [blank(8)] * 2):
        results += finder.stream(source, track=True, **options)
    assert [[each.label for each in result.detections] for result in results] == [["dog"]] * 6
    assert results[3].detections[0].track_id == results[5].detections[0].track_id == 1


def test_stream_looks_at_no_more_than_fps_frames_a_second(finder, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [blank(16)] * 9)
    rate = 1 / list(finder.stream(clip))[1].time
    assert [each.frame for each in finder.stream(clip, fps=rate / 3)] == [0, 3, 6]
    for source, fps in ((clip, 0), (clip, "5"), (clip, float("nan")), ([blank(8)], 5)):
        with pytest.raises(OptionError, match=r"^fps"):
            list(finder.stream(source, fps=fps))


@pytest.mark.parametrize("kind", ["video", "iterable", "many"])
def test_a_result_has_its_own_frame_whatever_else_is_detected(finder, free_model, tmp_path, kind):
    levels = range(10, 250, 10)
    frames = [np.full((48, 64, 3), (level, 0, 0), np.uint8) for level in levels]
    source = write_video(tmp_path / "a.mp4", frames) if kind == "video" else frames
    other, results = Detector(free_model), []
    each = finder.detect_many if kind == "many" else finder.stream
    for result, level in zip(each(source), levels, strict=True):
        elsewhere = [other.detect(blank(8)) for _ in range(5)]
        result.pixels[:] = 0
        assert result.pixels[24, 32].tolist() == pytest.approx([level, 0, 0], abs=4)
        assert result.draw().size == Image.open(io.BytesIO(result._repr_jpeg_())).size == (64, 48)
        for crop, (x1, y1, x2, y2) in zip(result.crops(), result.xyxy, strict=True):
            assert crop.size == pytest.approx((x2 - x1, y2 - y1), abs=2)
            assert crop.getpixel((0, 0))[0] == pytest.approx(level, abs=4)
        results.append(result)
    assert elsewhere[-1].pixels.shape == (8, 8, 3)
    with pytest.raises(OptionError, match="only the latest 4"):
        results[0].draw()
    assert len(results[0].crops(frames[0])) == 3


def test_a_result_keeps_its_picture_when_the_caller_changes_or_closes_the_image(finder, tmp_path):
    frame = np.full((48, 64, 3), 200, np.uint8)
    (loaded := Image.fromarray(frame).copy()).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as opened:
        results = [finder.detect(image) for image in (frame, loaded, opened)]
    frame[:] = 0
    loaded.thumbnail((8, 8))
    for result in results:
        assert np.array_equal(result.pixels, np.full((48, 64, 3), 200))


@pytest.mark.parametrize("change", [Image.new("RGB", (64, 48), "red").save, Path.unlink])
def test_a_result_never_shows_a_later_file_of_the_same_name(finder, tmp_path, change):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.png")
    result = finder.detect(path)
    assert result.draw().size == (8, 8)
    change(path)
    assert result._repr_jpeg_() is None
    with pytest.raises(OptionError, match="whose file has not changed"):
        result.crops()


def test_one_file_may_be_written_anew_for_each_image(finder, tmp_path):
    def images():
        for side in range(16, 48):
            Image.new("RGB", (side, side)).save(tmp_path / "frame.png")
            yield tmp_path / "frame.png"

    results = list(finder.detect_many(images()))
    assert [each.image.width for each in results] == list(range(16, 48))
    with pytest.raises(OptionError, match="whose file has not changed"):
        results[-2].crops()


def test_a_videos_error_names_it(finder, tmp_path):
    with pytest.raises(ImageError) as raised:
        list(finder.stream(path := str(tmp_path / "a.mp4")))
    assert str(raised.value) == f"{path}: cannot be opened: there is no such file"
    assert raised.value.source == path


def test_the_four_latest_results_have_a_picture(finder, tmp_path):
    frames = [blank(16)] * 6
    clip = write_video(tmp_path / "a.mp4", frames)
    for results in (finder.stream(clip), finder.stream(frames), finder.detect_many(frames)):
        assert [bool(each._repr_jpeg_()) for each in list(results)] == [False] * 2 + [True] * 4


def test_both_packages_have_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert lookonce.__version__ == lookonce_client.__version__ == version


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
