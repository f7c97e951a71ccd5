import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookonce import Client
from lookonce_client.options import MAX_TILES, Options
from lookonce_models.errors import OptionError
from lookonce_models.imaging import tiling
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.postprocess.boxes import area
from lookonce_models.postprocess.detections import Detections
from lookonce_models.postprocess.merging import merge_tiles
from tests.support import cli, encoded, iou

WHOLE = (0, 0, 1000, 800)
# Where a small person is pasted: inside tiles, and on their seams.
PLACES = [(100, 100), (1300, 150), (1800, 950), (3500, 1900)]


def windows_of(layout):
    image = DecodedImage(np.zeros((800, 1000, 3), np.uint8), 1000, 800)
    return [WHOLE, *(window for _, window in tiling.cut(image, layout))]


def seen_through(window, objects):
    """What a faultless network finds: every part of an object that is not a sliver."""
    parts = np.clip(np.float32(objects), window[:2] * 2, window[2:] * 2)
    parts = parts[(parts[:, 2:] - parts[:, :2]).min(axis=1) > 25]
    return Detections(parts, np.float32(0.5 + area(parts) / 4e6), np.zeros(len(parts), np.intp))


@given(
    st.tuples(st.integers(2, 5), st.integers(1, 4)),
    st.tuples(st.integers(0, 500), st.integers(0, 400)),
    st.tuples(st.integers(60, 400), st.integers(60, 400)),
    st.booleans(),
)
def test_an_object_is_reported_once_and_whole_wherever_the_seams_fall(
    layout, corner, size, in_whole
):
    (x, y), windows = corner, windows_of(layout)
    objects = [[x, y, x + size[0], y + size[1]], [930, 20, 990, 90]]
    found = [seen_through(window, objects) for window in windows]
    found[0] = found[0] if in_whole else found[0][:0]
    merged = merge_tiles(found, windows)
    assert len(merged) == 2
    assert all(max(iou(box, each) for box in merged.xyxy) > 0.8 for each in objects)


def test_a_faint_box_does_not_replace_two_sure_halves():
    windows = windows_of((2, 1))
    found = [seen_through(window, [[300, 100, 700, 300]]) for window in windows]
    found[0] = Detections(np.float32([[300, 100, 700, 500]]), np.float32([0.01]), np.intp([0]))
    assert merge_tiles(found, windows).xyxy[0].tolist() == [300, 100, 700, 300]


def one(box, score, class_id=0):
    return Detections(np.float32([box]), np.float32([score]), np.intp([class_id]))


@pytest.mark.parametrize(
    ("class_id", "whole_score", "count"), [(0, 0.3, 1), (0, 0.1, 2), (1, 0.5, 1), (1, 0.3, 2)]
)
def test_a_cut_part_of_a_surer_object_is_no_object(class_id, whole_score, count):
    whole, head = one([200, 100, 800, 700], whole_score), one([480, 120, 556, 220], 0.8, class_id)
    assert len(merge_tiles([whole, head, head[:0]], windows_of((2, 1)))) == count


@pytest.mark.parametrize(("right", "score"), [(556, 0.4), (500, 0.8)])
def test_a_cut_box_that_no_other_tile_bears_out_loses_half_its_score(right, score):
    found = one([300, 100, right, 300], 0.8)
    merged = merge_tiles([found[:0], found, found[:0]], windows_of((2, 1)))
    assert merged.confidence.tolist() == pytest.approx([score])


def test_neighbours_on_a_seam_stay_apart():
    objects, windows = [[420, 100, 500, 300], [480, 100, 570, 300]], windows_of((2, 1))
    merged = merge_tiles([seen_through(window, objects) for window in windows], windows)
    assert sorted(merged.xyxy.tolist()) == objects


@given(st.integers(1, 65_535), st.integers(1, 65_535))
def test_auto_keeps_to_the_limit(detector, width, height):
    assert 1 <= tiling.count_inputs("auto", (width, height), detector.card) <= MAX_TILES + 1


@pytest.mark.parametrize("tiles", ["9x8", "0x3", "4", "4x3x2", "yes", True])
def test_a_bad_layout_is_refused(tiles):
    with pytest.raises(OptionError, match="expected auto, or columns and rows"):
        Options.parse({"tiles": tiles})


def test_a_small_or_tiny_image_needs_no_tiles(detector, cat):
    assert detector.detect(cat, tiles="auto").detections == detector.detect(cat).detections
    assert detector.detect(np.zeros((2, 3, 3), np.uint8), tiles="8x8").image.width == 3


@pytest.fixture(scope="module")
def wide_view(astronaut, tmp_path_factory):
    picture = Image.new("RGB", (3840, 2160), "grey")
    for place in PLACES:
        picture.paste(astronaut.resize((200, 200)), place)
    path = tmp_path_factory.mktemp("tiles") / "wide.jpg"
    path.write_bytes(encoded(picture))
    return path


def test_tiles_find_small_objects_through_every_interface(detector, server, wide_view):
    options = {"classes": "person", "confidence": 0.3}
    assert len(detector.detect(wide_view, **options).detections) < 2
    found = detector.detect(wide_view, tiles="auto", **options)
    assert len(found.detections) == len(PLACES)
    for x, y in PLACES:
        assert max(iou(box, [x, y, x + 150, y + 200]) for box in found.xyxy) > 0.5

    with Client(server.url) as client:
        [streamed] = client.stream([wide_view], tiles="auto", **options)
        assert client.detect(wide_view, tiles="auto", **options).detections == found.detections
    assert streamed.detections == found.detections
    run = cli(
        "detect", wide_view, "--tiles", "auto", "--classes", "person", "--confidence", 0.3, "--json"
    )
    assert json.loads(run.stdout)["detections"] == found.model_dump()["detections"]


def test_eval_measures_tiles(astronaut, tmp_path):
    picture = Image.new("RGB", (3840, 2160), "grey")
    for place in PLACES:
        picture.paste(astronaut.resize((64, 64)), place)
    picture.save(tmp_path / "a.jpg")
    (tmp_path / "classes.txt").write_text("person")
    rows = (f"0 {(x + 24) / 3840} {(y + 32) / 2160} {48 / 3840} {64 / 2160}\n" for x, y in PLACES)
    (tmp_path / "a.txt").write_text("".join(rows))
    plain, tiled = (
        json.loads(cli("eval", "--data", tmp_path, "--json", *flags).stdout)["map"]
        for flags in ([], ["--tiles", "auto"])
    )
    assert plain + 20 < tiled


def test_tiles_count_against_the_queue(rig, jpeg, wide_view):
    server = rig(max_queue=12)
    first = server.occupy(jpeg)
    small = server.post(jpeg, tiles="auto")
    server.wait_for_depth(2)
    large = server.post(wide_view.read_bytes(), tiles="auto")
    server.wait_for_depth(3)
    assert server.post(jpeg).result().status_code == 503
    server.gate.set()
    assert [each.result().status_code for each in (first, small, large)] == [200] * 3
    assert len(list(Client(server.url, retries=0).detect_many([jpeg] * 5, tiles="4x3"))) == 5
    assert server.batches[-4:] == [4, 4, 4, 1]
