import shutil
from itertools import combinations

import numpy as np
import yaml
from playwright.sync_api import expect

from lookonce_loadtest import servers
from lookonce_models.labels import COCO
from lookonce_server.settings import Settings
from tests.graphs import brightness_model
from tests.page.steps import drawn_texts, expect_live, listed, open_photo, start_camera
from tests.support import encoded
from tests.videos import write_video


def model_of(path, labels):
    return str(brightness_model(path, metadata={"names": str(list(labels))}))


def click_at(page, *points):
    """Points are fractions of the picture."""
    canvas, (*_, width, height) = (
        page.locator("#canvas").bounding_box(),
        page.evaluate("drawn.place"),
    )
    for x, y in points:
        place = {
            "x": canvas["width"] / 2 + (x - 0.5) * width,
            "y": canvas["height"] / 2 + (y - 0.5) * height,
        }
        page.click("#canvas", position=place)


def test_choices_follow_the_model_and_outlast_a_restart(page, rig, photos, tmp_path):
    port, mine = servers.free_port(), model_of(tmp_path / "mine.onnx", ["cup", "jug"])
    first = rig(port=port, models=("default", mine))
    open_photo(page, first.url, photos / "cat.jpg")
    expect(page.get_by_role("status")).to_have_text("int8 on CPU")
    page.select_option("#models", "mine")
    expect(page.get_by_role("status")).to_have_text("fp32 on CPU")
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


def test_a_phone_shows_the_picture_its_objects_and_the_slider_together(page, server, shared):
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
    assert min(each.bounding_box()["height"] for each in targets.all()) >= 44

    page.locator("#confidence").evaluate(
        "slider => { slider.value = 0.05; slider.dispatchEvent(new Event('input')); }"
    )
    drawn_texts(page, lambda texts: len(texts) > 3)
    for (x, y, width), (other_x, other_y, other_width) in combinations(
        page.evaluate("drawn.spots"), 2
    ):
        assert abs(y - other_y) > 21 or x + width < other_x or other_x + other_width < x


def test_the_theme_is_the_systems(page, server):
    page.goto(server.url)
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


def test_a_zone_that_is_drawn_counts_at_once_and_gives_its_yaml(page, rig, photos):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_photo(page, rig().url, photos / "cat.jpg")
    expect_live(page)
    page.get_by_role("button", name="Draw a zone").click()
    click_at(page, (0.01, 0.7), (0.42, 0.7), (0.42, 0.99), (0.01, 0.99))
    page.get_by_role("button", name="Finish").click()
    expect(page.locator("#counts")).to_have_text("zone11 dog")
    page.get_by_role("button", name="Draw a line").click()
    click_at(page, (0.5, 0.01), (0.5, 0.99))
    expect(page.locator("#counts")).to_contain_text("line10 in, 0 out")
    page.get_by_role("button", name="Copy the YAML").click()
    [camera] = Settings(
        **yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))
    ).cameras.values()
    assert camera.model_dump()["zones"] == {"zone1": [(0, 0.7), (0.42, 0.7), (0.42, 1), (0, 1)]}
    assert camera.model_dump()["lines"] == {"line1": [(0.5, 0), (0.5, 1)]}


def test_the_servers_cameras_are_shown_and_can_be_drawn_on(page, rig, cat, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [np.asarray(cat)[:, :450]] * 25)
    door = {
        "url": str(clip),
        "classes": ["dog"],
        "zones": {"<b>till": [[0, 0], [1, 0], [1, 1], [0, 1]]},
    }
    server = rig(cameras={"door": door, "yard": str(tmp_path / "missing.mp4")})
    page.goto(server.url)
    first, second = (page.locator("article").nth(index) for index in range(2))
    expect(first.locator(".counts")).to_have_text("<b>till1 dog")
    expect(first.locator(".events")).to_contain_text("dog #1 entered <b>till")
    expect(second).to_contain_text("Down: cannot be opened")

    first.get_by_role("button").click()
    expect(listed(page)).to_have_text(["dog #1"])
    page.get_by_role("button", name="Draw a line").click()
    click_at(page, (0.5, 0.01), (0.5, 0.99))
    expect(page.locator("#counts li")).to_have_count(2)
    assert yaml.safe_load(page.input_value("#yaml"))["zones"] == door["zones"]
    expect(page.locator("#counts li").first).to_have_text("<b>till1 dog")
    page.route("**/cameras", lambda route: route.fulfill(status=502))
    expect(first).to_contain_text("answered 502")
    expect(page.locator("#badge")).to_have_text("Stopped")
    server.stop()
    expect(first).to_contain_text("Down: the server does not answer")
