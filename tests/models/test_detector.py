import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from lookonce import Detector
from lookonce_models import embedded
from lookonce_models.errors import ImageError, OptionError
from lookonce_models.imaging.decoding import decode
from lookonce_models.imaging.fitting import fit
from tests.support import assert_same_object, encoded, input_of, iou


@pytest.mark.parametrize("label", ["cat", "person", "motorbike"])
def test_it_finds_the_subject(detector, photos, label):
    best = detector.detect(photos / f"{label}.jpg").detections[0]
    assert best.label == label
    assert best.confidence > 0.5


@pytest.mark.parametrize("size", [256, 448])
def test_it_finds_the_dog(shared, size):
    result = Detector(size=size).detect(shared / "photos/dog.jpg", classes=["dog"])
    assert (result.image.width, result.image.height) == (768, 576)
    assert iou(result.detections[0].box.xyxy, [130, 220, 312, 542]) > 0.6


def test_fp16_agrees_with_int8(jpeg, expected):
    assert_same_object(Detector(embedded.FP16, device="cpu").detect(jpeg), expected)


def test_every_kind_of_input_gives_the_same_result(detector, motorcycle, tmp_path):
    path, rgb = tmp_path / "photo.png", np.asarray(motorcycle)
    motorcycle.save(path)
    from_bgr = np.ascontiguousarray(rgb[..., ::-1])[..., ::-1]
    rgba = np.asarray(motorcycle.convert("RGBA"))
    first = detector.detect(path).detections
    for image in (str(path), path.read_bytes(), motorcycle, rgb, from_bgr, rgba):
        assert detector.detect(image).detections == first


@pytest.mark.parametrize("array", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8)])
def test_an_unfit_array_is_named(detector, array):
    with pytest.raises(ImageError, match="expected a uint8 array"):
        detector.detect(array)


def test_other_unfit_images(detector, jpeg):
    for image, cause in [
        (None, "got NoneType"),
        (Image.open(io.BytesIO(jpeg[:9999])), "cut short"),
    ]:
        with pytest.raises(ImageError, match=cause):
            detector.detect(image)


def test_a_12_megapixel_photo_gives_the_detections_of_its_small_copy(detector, motorcycle):
    large = motorcycle.resize((4000, 3000))
    small = detector.detect(encoded(large.resize((500, 375))))
    assert_same_object(detector.detect(encoded(large)), small, scale=8)


def test_options(detector, jpeg):
    everything = detector.detect(jpeg, confidence=0, iou=1, max_detections=10_000).detections
    scores = [each.confidence for each in everything]
    assert len(everything) > 1500
    assert scores == sorted(scores, reverse=True)
    assert len(detector.detect(jpeg, confidence=0, max_detections=3).detections) == 3
    chosen = detector.detect(jpeg, confidence=0, classes="motorcycle, 14").detections
    assert {each.label for each in chosen} == {"motorbike", "person"}
    for bad, cause in [
        ({"classes": "yeti"}, "no class 'yeti'"),
        ({"conf": 1}, "did you mean confidence"),
    ]:
        with pytest.raises(OptionError, match=cause):
            detector.detect(jpeg, **bad)


def test_the_grid_holds_the_best_detection(detector, jpeg):
    result = detector.detect(jpeg, grid=True)
    best = max((cell for row in result.grid for cell in row), key=lambda cell: cell.confidence)
    assert [len(row) for row in result.grid] == [7] * 7
    assert (best.label, best.confidence) == ("motorbike", result.detections[0].confidence)


def test_a_result_draws_itself(expected, jpeg, motorcycle):
    box, drawn = expected.detections[0].box, expected.draw(jpeg)
    edge = (int(box.x1) + 1, int((box.y1 + box.y2) / 2))
    assert drawn.size == motorcycle.size
    assert max(drawn.getpixel(edge)) - min(drawn.getpixel(edge)) > 150


def test_threads_can_share_it(detector, photos):
    paths = sorted(photos.iterdir()) * 4
    with ThreadPoolExecutor(6) as pool:
        labels = [result.detections[0].label for result in pool.map(detector.detect, paths)]
    assert labels == [path.stem for path in paths]


def test_serving_imports_no_torch():
    code = (
        "import sys, lookonce.cli, lookonce_server.process.serve as s;"
        "s.create_app(s.Settings(device='cpu'));"
        "print({'torch', 'onnx', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_small_network_gets_an_ordinary_photo_unreduced(cat):
    small, data = Detector(size=192, device="cpu"), encoded(cat.resize((500, 333)))
    assert np.array_equal(
        input_of(small, data)["images"], fit(decode(data), small.card).tensors["images"]
    )


def test_the_default_model_sees_nobody_in_an_empty_car_park(detector, shared):
    frames = detector.stream(shared / "video/car-detection.mp4", classes=["person"])
    assert [each.detections for each in frames] == [[]] * 377
