import pytest
from playwright.sync_api import expect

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
expect.set_options(timeout=8_000)


@pytest.fixture
def page(page):
    page.add_init_script(SPY)
    page.context.grant_permissions(["camera"])
    return page
