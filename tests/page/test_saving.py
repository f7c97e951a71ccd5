"""Changing a camera's shapes."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from tests.page.steps import drag, draw, offered_yaml, open_camera, press, rounded
from tests.support import eventually


def rows(page):
    return page.locator("#shapes li")


def open_door(page, server):
    open_camera(page, server.url)
    expect(rows(page)).to_have_count(2)


def test_save_keeps_classes_and_what_changed_in_the_file_meanwhile(page, serve, door, config):
    server = serve(cameras={"door": door})
    open_door(page, server)
    expect(page.locator("#camera-badge")).to_be_hidden()
    drag(page, (1, 0), (0.7, 0.1))
    expect(rows(page)).to_have_text(["<b>till (dog)not saved", "gate0 in, 0 out today"])
    kerb = {"kerb": [[0, 0.9], [1, 0.9]]}
    theirs = {"<b>till": {"points": [[0, 0], [1, 0], [1, 1]], "classes": ["dog", "cat"]}}
    changes = {"classes": ["dog", "cat"], "lines": kerb, "zones": theirs}
    # The page learns of it only when Save is pressed.
    held = []
    page.route("**/cameras", lambda route: held.append(route), times=1)
    eventually(lambda: page.title() and held)  # Playwright runs its handlers only during a call.
    config.write_text(yaml.dump({"cameras": {"door": door | changes}}))
    eventually(lambda: "kerb" in server.http.get("/cameras").text)
    press(page, "Save")
    expect(rows(page)).to_contain_text(["(dog, cat)not saved", "kerb"])
    expect(page.locator("#save-outcome")).to_contain_text("The file has a newer <b>till")
    press(page, "Save")
    expect(page.locator("#save-outcome")).to_have_text("Saved.")
    expect(page.locator("#save")).to_be_hidden()
    saved = yaml.safe_load(config.read_text())["cameras"]["door"]
    till = saved["zones"]["<b>till"]
    assert rounded(till["points"]) == [[0, 0], [0.7, 0.1], [1, 1], [0, 1]]
    assert (till["classes"], saved["lines"]) == (["dog", "cat"], kerb)
    assert server.http.get("/cameras").json()["cameras"][0]["shapes"]["zones"] == saved["zones"]


def test_the_file_drops_a_shape_in_use_and_then_the_camera(page, serve, door, config):
    open_door(page, serve(cameras={"door": door}))
    rows(page).first.get_by_role("button").press("Enter")
    for _ in range(5):
        page.keyboard.press("Shift+Tab")
    expect(page.get_by_label("Corner 2 of <b>till")).to_be_focused()
    config.write_text(yaml.dump({"cameras": {"door": door | {"zones": {}}}}))
    expect(rows(page)).to_have_count(1)
    page.keyboard.press("ArrowRight")
    expect(rows(page)).to_have_text("gate0 in, 0 out today")

    draw(page, "line", (0.25, 0.2), (0.25, 0.8))
    config.write_text(yaml.dump({"cameras": {"renamed": door}}))
    expect(page.locator("#counts")).to_be_hidden()
    assert list(offered_yaml(page)["lines"]) == ["gate", "line1"]


def test_a_refusal_is_explained_and_the_work_stays(page, serve, door):
    open_door(page, serve(cameras={"door": door}, alerts={"a": {"camera": "door", "line": "gate"}}))
    rows(page).last.click()
    page.get_by_role("textbox", name="Name").fill("")
    expect(page.locator("#save")).to_be_disabled()
    page.get_by_role("textbox", name="Name").fill("exit")
    press(page, "Save")
    expect(page.locator("#save-outcome")).to_contain_text("Not saved. The server says:")
    expect(page.locator("#save-outcome")).to_contain_text("gate")
    expect(rows(page).last).to_have_text("exitnot saved")
    expect(page.get_by_role("textbox", name="YAML")).to_be_hidden()
    page.get_by_role("textbox", name="Name").fill("gate")
    press(page, "Reverse")
    expect(page.locator("#save-outcome")).to_be_hidden()

    as_a_proxy = {"X-Forwarded-For": "127.0.0.1"}
    page.route("**/shapes", lambda route: route.continue_(headers=as_a_proxy))
    press(page, "Save")
    expect(page.locator("#save-outcome")).to_contain_text(re.compile("API key.*Paste the YAML"))
    assert offered_yaml(page)["lines"] == {"gate": door["lines"]["gate"][::-1]}


@pytest.mark.parametrize("has_file", [False, True])
def test_the_yaml_of_a_camera_that_is_down_has_all_its_shapes(
    page, rig, serve, door, config, has_file
):
    open_door(page, (serve if has_file else rig)(cameras={"door": door | {"url": "missing.mp4"}}))
    expect(page.locator("#camera-status")).to_have_text("Down")
    expect(rows(page).last).to_have_text("gatenot watched today")
    draw(page, "line", (0.25, 0.01), (0.25, 0.99))
    if has_file:
        config.write_text("cameras: [")
        press(page, "Save")
    expect(page.locator("#save-outcome")).to_contain_text("Paste the YAML")
    expect(page.locator("#save")).to_be_visible(visible=has_file)
    offered = offered_yaml(page)
    assert rounded(offered["lines"].pop("line1")) == [[0.25, 0], [0.25, 1]]
    assert offered == {"zones": door["zones"], "lines": door["lines"]}


def test_unsaved_work_is_dropped_only_after_a_question(page, serve, door):
    open_door(page, serve(cameras={"door": door}))
    draw(page, "line", (0.25, 0.2), (0.25, 0.8))
    asked, answer = [], "dismiss"
    page.on("dialog", lambda dialog: asked.append(dialog.type) or getattr(dialog, answer)())
    for leave in (
        page.get_by_label("All cameras").click,
        page.get_by_role("link", name="Try").click,
        page.get_by_role("button", name="Discard").click,
        lambda: page.evaluate("setTimeout(() => location.reload())"),
    ):
        with page.expect_event("dialog"):
            leave()
        expect(rows(page).last).to_have_text("line1not saved")
        expect(page).to_have_url(re.compile("#cameras/door$"))
    answer = "accept"
    page.get_by_label("All cameras").click()
    page.get_by_role("link", name="door").click()
    expect(rows(page)).to_have_count(2)
    page.get_by_label("All cameras").click()
    expect(page.locator("article")).to_be_visible()
    assert asked == ["confirm"] * 3 + ["beforeunload", "confirm"]
