import base64

import pytest
from playwright.sync_api import expect

from lookonce_loadtest import servers
from tests.support import eventually, iou

# Notes what the page strokes on its canvas, in CSS pixels, since the image was last drawn.
SPY = """
const pen = CanvasRenderingContext2D.prototype, { drawImage, strokeRect, fillText } = pen;
window.drawn = { frames: 0, boxes: [], texts: [] };
pen.drawImage = function (image, ...place) {
  Object.assign(drawn, { frames: drawn.frames + 1, place, boxes: [], texts: [] });
  drawImage.call(this, image, ...place);
};
pen.strokeRect = function (...box) { drawn.boxes.push(box); strokeRect.apply(this, box); };
pen.fillText = function (...text) { drawn.texts.push(text[0]); fillText.apply(this, text); };
"""
FILLS_THE_CANVAS = """drawn.place && Math.abs(
  Math.min(canvas.clientWidth - drawn.place[2], canvas.clientHeight - drawn.place[3])) < 1"""
expect.set_options(timeout=60_000)


@pytest.fixture
def page(page):
    page.add_init_script(SPY)
    return page


def open_photo(page, url, path):
    page.goto(url)
    page.set_input_files("#file", path)


def drawn_texts(page, condition):
    return eventually(lambda: condition(texts := page.evaluate("drawn.texts")) and (texts,))[0]


def test_the_camera_is_streamed_and_its_person_drawn(page, server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.context.grant_permissions(["camera"])
    page.goto(server.url)
    page.get_by_role("button", name="Start camera").press("Enter")
    eventually(lambda: page.evaluate("drawn.frames") > 10)
    drawn_texts(page, lambda texts: any(text.startswith("person ") for text in texts))
    expect(page.locator("#objects")).to_contain_text("person")
    expect(page.locator("#dropped")).to_have_text("0")
    expect(page.locator("#cameras option")).to_have_count(1)
    assert all(url.startswith(server.url) for url in requested)
    page.get_by_role("button", name="Stop camera").click()
    expect(page.get_by_role("button", name="Start camera")).to_be_visible()


def test_boxes_stay_on_their_object_at_any_window_size(page, server, photos, expected):
    open_photo(page, server.url, photos / "motorbike.jpg")
    for width, height in [(1200, 800), (1500, 500), (375, 700)]:
        page.set_viewport_size({"width": width, "height": height})
        eventually(lambda: page.evaluate(FILLS_THE_CANVAS))
        drawn = page.evaluate("drawn")
        x, y, across, down = (side * 741 / drawn["place"][2] for side in drawn["boxes"][-1])
        assert iou([x, y, x + across, y + down], expected.detections[0].box.xyxy) > 0.9
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_controls_work_from_the_keyboard(page, server, photos):
    open_photo(page, server.url, photos / "cat.jpg")
    page.select_option("#models", "free")
    drawn_texts(page, lambda texts: len(texts) == 3)
    page.locator("summary").press("Enter")
    page.get_by_label("dog", exact=True).press("Space")
    drawn_texts(page, lambda texts: texts == ["dog 90%"])
    page.locator("#confidence").press("End")
    drawn_texts(page, lambda texts: not texts)
    page.get_by_label("Show the grid").press("Space")
    assert drawn_texts(page, lambda texts: len(texts) == 2 * 49).count("90%") == 3


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_dropped_or_pasted_photo(page, server, jpeg, event):
    page.goto(server.url)
    page.evaluate(
        """([event, text]) => {
          const data = new DataTransfer();
          const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
          data.items.add(new File([bytes], "a.jpg", { type: "image/jpeg" }));
          const Kind = event === "drop" ? DragEvent : ClipboardEvent;
          const details = { bubbles: true, dataTransfer: data, clipboardData: data };
          document.body.dispatchEvent(new Kind(event, details));
        }""",
        [event, base64.b64encode(jpeg).decode()],
    )
    expect(page.locator("#objects")).to_contain_text("motorbike")


def test_a_video_file_plays_and_a_bad_file_is_named_as_text(page, server, shared):
    open_photo(page, server.url, shared / "video/car-detection.mp4")
    eventually(lambda: page.evaluate("drawn.frames") > 5)
    page.set_input_files("#file", {"name": "<b>x.png", "mimeType": "image/png", "buffer": b"no"})
    expect(page.get_by_role("alert")).to_contain_text("cannot open <b>x.png")


@pytest.mark.parametrize(
    ("host", "cause"), [("127.0.0.1", "was refused"), ("insecure.test", "https")]
)
def test_a_camera_that_cannot_start_is_explained(page, server, host, cause):
    page.context.grant_permissions([])
    page.goto(server.url.replace("127.0.0.1", host))
    page.get_by_role("button", name="Start camera").click()
    expect(page.get_by_role("alert")).to_contain_text(cause)


def test_it_asks_for_the_key_and_reconnects(page, rig, photos):
    port = servers.free_port()
    first = rig(api_key="kéy", port=port)
    open_photo(page, first.url, photos / "cat.jpg")
    for key, then in [("wrong", "That key was not accepted"), ("kéy", "dog")]:
        page.get_by_label("API key", exact=True).fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#key-hint, #objects").filter(has_text=then)).to_be_visible()
    first.stop()
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    rig(api_key="kéy", port=port, models=("default",))
    expect(page.locator("#objects")).to_contain_text("cat")
