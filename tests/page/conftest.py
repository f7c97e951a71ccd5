import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from lookonce_server import service
from lookonce_server.process.configuration import read_settings
from tests.videos import write_video

# Notes what the page strokes on its canvas, in CSS pixels, since the image was last drawn.
SPY = """
const pen = CanvasRenderingContext2D.prototype, { drawImage, strokeRect, fillText } = pen;
window.drawn = { frames: 0, boxes: [], texts: [], spots: [] };
pen.drawImage = function (image, ...place) {
  if (this.canvas.id !== "canvas") return drawImage.call(this, image, ...place);
  Object.assign(drawn, { frames: drawn.frames + 1, place, boxes: [], texts: [], spots: [] });
  drawImage.call(this, image, ...place);
};
pen.strokeRect = function (...box) { drawn.boxes.push(box); strokeRect.apply(this, box); };
pen.fillText = function (text, x, y, most) {
  drawn.texts.push(text);
  drawn.spots.push([x, y, this.measureText(text).width]);
  fillText.call(this, text, x, y, most);
};
"""
# The page pauses for a second or two before it asks the server again.
SHORT_PAUSES = """
const wait = setTimeout;
window.setTimeout = (then, delay) => wait(then, [1000, 2000].includes(delay) ? delay / 4 : delay);
"""
expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def quick_reloading(monkeypatch):
    monkeypatch.setattr(service, "SECONDS_BETWEEN_TICKS", 0.2)


@pytest.fixture
def page(page):
    page.add_init_script(SPY + SHORT_PAUSES)
    page.context.grant_permissions(["camera"])
    return page


@pytest.fixture(scope="session")
def door(cat, tmp_path_factory):
    """A camera in whose zone the free model finds a dog."""
    clip = write_video(tmp_path_factory.mktemp("door") / "a.mp4", [np.asarray(cat)[:, :450]] * 25)
    return {
        "url": str(clip),
        "classes": ["dog"],
        "zones": {"<b>till": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]], "classes": ["dog"]}},
        "lines": {"gate": [[0.5, 0.2], [0.5, 0.8]]},
    }


@pytest.fixture
def config(tmp_path):
    return tmp_path / "lookonce.yaml"


@pytest.fixture
def serve(rig, config, tmp_path):
    """Start a server with these keys in its configuration file."""

    def start(**keys):
        config.write_text(yaml.dump({"data_dir": str(tmp_path / "data")} | keys, sort_keys=False))
        read = read_settings({}, config)
        return rig(**{name: getattr(read, name) for name in read.model_fields_set})

    return start
