import shutil
from itertools import combinations
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect

from lookonce_loadtest import servers
from lookonce_models.labels import COCO
from tests.graphs import brightness_model
from tests.page.steps import drawn_texts, expect_live, listed, open_photo, start_camera
from tests.support import encoded

YOLOX = "reference/onnx/yolox-nano.onnx"


def model_of(path, labels):
    return str(brightness_model(path, metadata={"names": str(list(labels))}))


def test_choices_follow_the_model_and_outlast_a_restart(page, rig, photos, tmp_path):
    port, mine = servers.free_port(), model_of(tmp_path / "mine.onnx", ["cup", "jug"])
    first = rig(port=port, models=("default", mine))
    open_photo(page, first.url, photos / "cat.jpg")
    expect(page.locator("#device")).to_have_text("int8 on CPU")
    page.select_option("#models", "mine")
    expect(page.locator("#device")).to_have_text("fp32 on CPU")
    page.click("summary")
    for label in ("cup", "jug"):
        page.get_by_label(label).check()

    first.stop()
    rig(port=port, models=("default", mine), max_batch=2)
    shutil.move(model_of(tmp_path / "new.onnx", ["jug", "vase"]), mine)
    expect(page.locator("#classes label")).to_have_text(["jug", "vase"])
    expect(page.locator("#models")).to_have_value("mine")
    expect(page.get_by_label("jug")).to_be_checked()
    expect(listed(page)).to_have_text(["jug"])


def test_many_classes_can_be_searched_and_stay_under_the_pointer(page, rig, photos, tmp_path):
    open_photo(page, rig(models=(model_of(tmp_path / "a.onnx", COCO),)).url, photos / "cat.jpg")
    expect_live(page)
    page.click("summary")
    page.fill("#search", " B")
    bear = page.get_by_label("bear", exact=True)
    bear.scroll_into_view_if_needed()
    place = bear.evaluate("box => box.getBoundingClientRect().top + scrollY")
    for label in ("backpack", "baseball bat", "baseball glove", "bear"):
        page.get_by_label(label, exact=True).check()
    expect(listed(page)).to_have_count(0)
    assert bear.evaluate("box => box.getBoundingClientRect().top + scrollY") == place
    expect(page.locator("#classes label:visible")).to_have_count(sum("b" in each for each in COCO))
    page.get_by_role("button", name="Clear").click()
    expect(listed(page)).to_have_text(["person"])


def test_a_phone_shows_picture_objects_and_slider_in_its_own_theme(page, server, shared):
    page.set_viewport_size({"width": 390, "height": 664})
    open_photo(page, server.url, shared / "photos/dog.jpg")
    expect_live(page)
    rows = page.locator("#objects li")
    colours = dict(
        rows.evaluate_all(
            "rows => rows.map((row) => [row.firstChild.textContent, row.style.borderColor])"
        )
    )
    assert len(set(colours.values())) == len(colours) >= 2
    for part in ("#canvas", "#confidence", "#objects"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    targets = page.locator(
        "button, select, summary, a, [type=range], label:has([type=checkbox])"
    ).locator("visible=true")
    assert min(targets.evaluate_all("all => all.map((each) => each.offsetHeight)")) >= 44

    slide_to(page, 0.05)
    drawn_texts(page, lambda texts: len(texts) > 3)
    for (x, y, width), (other_x, other_y, other_width) in combinations(
        page.evaluate("drawn.spots"), 2
    ):
        assert abs(y - other_y) > 21 or x + width < other_x or other_x + other_width < x

    for scheme, colour in {"light": "rgb(244, 246, 249)", "dark": "rgb(12, 16, 22)"}.items():
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_the_switches_for_tracking_and_tiles(page, rig):
    server = rig()
    start_camera(page, server.url)
    page.get_by_label("Track objects").check()
    expect(listed(page).first).to_contain_text("#")
    assert set(server.batches) == {1}
    page.set_input_files(
        "#file",
        {
            "name": "a.png",
            "mimeType": "image/png",
            "buffer": encoded(np.zeros((900, 1600, 3), np.uint8), "PNG"),
        },
    )
    with page.expect_response("**/detect?*tiles=auto*"):
        page.get_by_label("Tiles").check()
    assert max(server.batches) > 1


def uploads_of(page):
    uploads = []
    page.on("request", lambda request: request.method == "POST" and uploads.append(request))
    return uploads


def slide_to(page, confidence):
    page.locator("#confidence").fill(str(confidence))


def captions_of(detections):
    return [f"{each['label']}{int(100 * each['confidence'] + 0.5)}%" for each in detections]


def test_a_photo_is_filtered_in_the_page_to_what_a_post_gives(page, server, http, shared):
    photo, uploads = shared / "photos/dog.jpg", uploads_of(page)
    page.goto(server.url)
    page.set_input_files("#file", photo)
    page.click("summary")
    for confidence, classes in [(0.05, []), (0.7, []), (0.1, ["dog"]), (0.05, ["dog", "car"])]:
        slide_to(page, confidence)
        for label in classes:
            page.get_by_label(label, exact=True).check()
        query = {"confidence": confidence, "classes": classes}
        posted = http.post("/detect", content=photo.read_bytes(), params=query).json()["detections"]
        expect(page.locator("#objects li")).to_have_text(captions_of(posted))
        expect(page.locator("#objects-count")).to_contain_text(f"{len(posted)} object")
    page.get_by_label("Show the grid").check()
    drawn_texts(page, lambda texts: len(texts) > len(posted))
    assert [urlsplit(each.url).path for each in uploads] == ["/picture", "/detect"]


def test_a_later_model_is_asked_for_the_best_of_the_chosen_classes(page, rig, shared):
    """The best box for a cat is even more of a dog."""
    photo, server = shared / "photos/dog.jpg", rig(models=(str(shared / YOLOX),), labels="coco")
    open_photo(page, server.url, photo)
    page.click("summary")
    slide_to(page, 0.05)
    expect_live(page)
    page.get_by_label("cat", exact=True).check()
    posted = server.post(photo.read_bytes(), confidence=0.05, classes="cat").result().json()
    expect(page.locator("#objects li")).to_have_text(captions_of(posted["detections"]))


def test_a_slow_upload_shows_no_old_boxes_and_is_cancelled_when_outdated(page, server, photos):
    open_photo(page, server.url, photos / "cat.jpg")
    expect(listed(page)).to_have_text(["cat"])
    uploads = uploads_of(page)
    page.route("**/detect?*", lambda route: None)
    with page.expect_request("**/detect?*"):
        page.get_by_label("Tiles").check()
    expect(page.locator("#badge")).to_have_text("Looking…")
    assert (page.evaluate("drawn.boxes"), listed(page).count()) == ([], 0)
    with page.expect_event("requestfailed"):
        page.get_by_label("Tiles").uncheck()
    expect_live(page)
    assert len(uploads) == 1
