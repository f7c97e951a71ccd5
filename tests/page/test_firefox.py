"""The main paths, in Firefox."""

import numpy as np
import pytest
import yaml

from tests.page.firefox import running
from tests.page.steps import rounded
from tests.support import eventually
from tests.videos import write_video

ARROW_RIGHT = "\ue014"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(downloads):
    with running(downloads) as browser:
        yield browser


def test_a_photo_the_webcam_and_a_video(firefox, rig, photos, tmp_path):
    firefox.goto(rig().url)
    firefox.type("#file", photos / "cat.jpg")
    firefox.expect("#objects-count", "3 objects")
    firefox.click("#camera")
    firefox.click("#track")
    firefox.expect("#objects", "dog #")
    eventually(lambda: firefox.run("return Number(fps.textContent) > 0"))
    noise = np.random.default_rng(0).integers(256, size=(30, 64, 96, 3), dtype=np.uint8)
    data = (path := write_video(tmp_path / "a.webm", noise, codec="libvpx")).read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4])
    firefox.type("#file", path)
    firefox.expect("#notice", "a.webm is cut short")


def test_a_cameras_counts_alerts_and_shapes(firefox, serve, door, config, downloads):
    firefox.goto(serve(cameras={"door": door}, alerts={"night": {"camera": "door"}}).url)
    firefox.expect("article", "1 in, 0 out")
    firefox.click("article a")
    firefox.expect("#totals", "<b>till (zone)dog10")
    firefox.expect("#plot", "00:00")
    firefox.expect("#history", "entered <b>till")
    eventually(lambda: firefox.run("return document.querySelector('#alerts img')?.naturalWidth"))
    eventually(lambda: firefox.run("return document.querySelector('#camera-badge').hidden"))

    firefox.click("#shapes [data-part=line]")
    for stroke in [(0.2, 0.2)], [(0.2, 0.8)], [(0.2, 0.8), (0.25, 0.7), (0.3, 0.6)]:
        firefox.stroke("#camera-stage .overlay", *stroke)
    firefox.type(".handle.selected", ARROW_RIGHT)
    firefox.type("#shapes [data-part=name]", "b")
    firefox.click("#shapes [data-part=reverse]")
    firefox.click("#save")
    firefox.expect("#save-outcome", "Saved.")
    lines = yaml.safe_load(config.read_text())["cameras"]["door"]["lines"]
    assert rounded(lines["line1b"]) == [[0.3, 0.6], [0.21, 0.2]]

    firefox.click("#csv")
    eventually(lambda: any(b"<b>till" in each.read_bytes() for each in downloads.glob("*.csv")))
