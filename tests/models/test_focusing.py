import numpy as np
import pytest
from PIL import Image

from lookonce_client.options import Options, StreamQuery
from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_models.imaging import focusing
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.watching.scene import Scene
from tests.support import encoded, iou


@pytest.mark.parametrize("tiles", ["", "2x2"])
@pytest.mark.parametrize("form", [np.asarray, encoded])
def test_a_focus_finds_what_a_cut_out_would_in_the_whole_images_pixels(detector, cat, form, tiles):
    large = Image.new("RGB", (4000, 2400), "grey")
    large.paste(part := cat.resize((800, 600)), (2800, 1200))
    large.paste(part, (0, 0))
    alone = detector.detect(part, tiles=tiles).detections[0]
    result = detector.detect(form(large), focus=[0.7, 0.5, 0.9, 0.75], tiles=tiles)
    assert (result.image.width, result.detections[0].label) == (4000, alone.label)
    assert iou(result.xyxy[0] - [2800, 1200, 2800, 1200], alone.box.xyxy) > 0.8
    assert result.xyxy[:, 0].min() > 2000


@pytest.mark.parametrize(
    ("resize", "focus", "window", "layout"),
    [
        ("stretch", "0.25,0,0.75,1", (480, 0, 1440, 1080), (1, 1)),
        ("stretch", "0,0,0.25,1", (0, 0, 810, 1080), (1, 1)),
        ("stretch", "0,0.5,1,1", (0, 0, 1920, 1080), (2, 1)),
        ("letterbox", "0,0.5,0.5,0.75", (0, 540, 960, 810), (1, 1)),
    ],
)
def test_a_part_keeps_near_its_proportions_and_a_wide_one_is_halved(resize, focus, window, layout):
    card = Card(name="a", labels=("a",), network="a", resize=resize)
    image = DecodedImage(np.zeros((1080, 1920, 3), np.uint8), 1920, 1080)
    part, found = focusing.part_of(image, focus, card)
    assert found == pytest.approx(window, abs=1)
    assert focusing.layout_of(Options(focus=focus), part, card) == layout
    assert focusing.layout_of(Options(focus=focus, tiles="1x1"), part, card) == (1, 1)


def test_the_halves_of_a_wide_part_are_put_back_in_place(detector, cat):
    wide = Image.new("RGB", (4000, 1400), "grey")
    wide.paste(cat.resize((700, 500)), (3200, 500))
    best = detector.detect(wide, focus="0.5,0,1,1").detections[0]
    assert (best.label, iou(best.box.xyxy, (3200, 500, 3900, 1000)) > 0.6) == ("cat", True)


@pytest.mark.parametrize(
    ("options", "focus"),
    [
        ({"track": True}, ""),
        ({"lines": {"a": [[0.5, 0], [0.5, 1]]}}, "0.25,0,0.75,1"),
        ({"lines": {"a": [[0.8, 0.9], [1, 0.9]]}}, "0.55,0.4,1,1"),
        ({"lines": {"a": [[0.8, 0.9], [1, 0.9]]}, "anchor": "centre"}, "0.55,0.65,1,1"),
        ({"zones": {"a": [[0.3, 0], [0.7, 0], [0.7, 1]]}}, "0,0,1,1"),
        ({"lines": {"a": [[0.5, 0], [0.5, 1]]}, "focus": "0,0,1,1"}, "0,0,1,1"),
    ],
)
def test_a_scene_asks_for_the_part_that_its_regions_need(options, focus):
    assert Scene(StreamQuery.parse(options)).options.focus == focus


@pytest.mark.parametrize("focus", ["0,0,1", "0,0,640,480", "0.5,0,0.5,1", "nan,0,1,1", "left"])
def test_a_bad_focus_is_refused(focus):
    with pytest.raises(OptionError, match="focus: expected left,top,right,bottom"):
        Options.parse({"focus": focus})


@pytest.mark.parametrize(
    "regions",
    [{"lines": {"a": [[0.8, 0], [0.8, 1]]}}, {"zones": {"a": [[0, 0.6], [1, 0.6], [1, 1]]}}],
)
def test_a_region_outside_the_focus_is_refused(regions):
    with pytest.raises(OptionError, match="a lies outside `focus`"):
        StreamQuery.parse({**regions, "focus": "0,0,0.5,0.5"})
