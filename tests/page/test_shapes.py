"""The shape editor, on a photo."""

from contextlib import nullcontext

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from lookonce_client.options import ZoneShape
from lookonce_server.settings import Settings
from tests.page.steps import (
    drag,
    draw,
    expect_live,
    offered_yaml,
    press,
    rounded,
    spot,
)


@pytest.fixture
def page(page, server, photos):
    page.goto(server.url)
    page.select_option("#models", "free")
    page.set_input_files("#file", photos / "cat.jpg")
    expect_live(page)
    return page


def shapes_of(page):
    camera = offered_yaml(page)["cameras"]["camera1"]
    return {name: rounded(points) for name, points in (camera["zones"] | camera["lines"]).items()}


def rows(page):
    return page.locator(".shapes:visible li")


def test_shapes_count_at_once_and_their_yaml_is_a_configuration(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    draw(page, "zone", (0.01, 0.7), (0.42, 0.7), (0.42, 0.99), (0.01, 0.99), (0.01, 0.7))
    expect(rows(page)).to_have_text(["zone11 dog now"])
    draw(page, "line", (0.5, 0.01), (0.5, 0.99))
    name = '<b>"a": #1, ${B}'
    page.get_by_role("textbox", name="Name").fill(name)
    expect(rows(page).last).to_have_text(f"{name}counts only in a video")
    press(page, "Copy the YAML")
    copied = yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))
    [camera] = Settings(**copied).cameras.values()
    assert rounded(camera.zones["zone1"].points) == [[0, 0.7], [0.42, 0.7], [0.42, 1], [0, 1]]
    assert rounded(camera.lines[name].points) == [[0.5, 0], [0.5, 1]]
    press(page, "Start camera")
    expect(rows(page)).to_have_text(["zone11 dog now", f"{name}0 in, 0 out so far"])


def test_each_change_by_mouse_is_one_step_to_undo(page):
    draw(page, "line", (0.2, 0.2), (0.2, 0.8))
    draw(page, "zone", (0.5, 0.5), (0.9, 0.5), (0.9, 0.9))
    press(page, "Finish")
    zone, steps = {"zone1": [[0.5, 0.5], [0.9, 0.5], [0.9, 0.9]]}, [shapes_of(page)]
    for change, line in [
        (lambda: drag(page, (0.2, 0.8), (0.4, 1.02)), {"line1": [[0.2, 0.2], [0.4, 1]]}),
        (lambda: press(page, "Reverse"), {"line1": [[0.4, 1], [0.2, 0.2]]}),
        (
            lambda: page.get_by_role("textbox", name="Name").press_sequentially("a "),
            {"a line1": [[0.4, 1], [0.2, 0.2]]},
        ),
        (lambda: press(page, "Delete"), {}),
    ]:
        change()
        steps.append(shapes_of(page))
        assert steps[-1] == zone | line
    for step in reversed(steps[:-1]):
        press(page, "Undo")
        assert shapes_of(page) == step


def test_the_keyboard_alone_draws_moves_and_deletes(page):
    def keys(text):
        for key in text.split():
            page.keyboard.press(key)

    page.get_by_role("button", name="Draw a zone").press("Enter")
    keys("Enter Shift+ArrowRight Enter Shift+ArrowUp Enter Control+z Shift+ArrowDown")
    keys("Shift+ArrowDown Space Tab Tab Tab Enter")
    assert shapes_of(page) == {"zone1": [[0.5, 0.5], [0.6, 0.5], [0.6, 0.6]]}
    keys("ArrowLeft ArrowLeft Tab ArrowUp")
    assert shapes_of(page) == {"zone1": [[0.48, 0.5], [0.6, 0.49], [0.6, 0.6]]}
    expect(page.locator(":focus")).to_have_accessible_name(
        "Corner 2 of zone1: 60% across, 49% down"
    )
    keys("Delete")
    expect(rows(page)).to_have_count(0)
    keys("Control+z Control+z Control+z")
    assert shapes_of(page) == {"zone1": [[0.5, 0.5], [0.6, 0.5], [0.6, 0.6]]}


def test_a_finger_moves_only_a_shape_that_it_has_selected(page):
    page.set_viewport_size({"width": 390, "height": 664})
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def touch(*path):
        for index, (x, y) in enumerate([spot(page, *point) for point in path]):
            event = {"type": "touchMove" if index else "touchStart"}
            session.send("Input.dispatchTouchEvent", event | {"touchPoints": [{"x": x, "y": y}]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    press(page, "Draw a line")
    touch((0.2, 0.2))
    touch((0.2, 0.8))
    rows(page).click()
    touch((0.2, 0.2), (0.2, 0.4), (0.2, 0.5))
    assert shapes_of(page) == {"line1": [[0.2, 0.2], [0.2, 0.8]]}
    touch((0.2, 0.2))
    expect(page.locator(".handle.selected")).to_have_count(2)
    touch((0.2, 0.2), (0.5, 0.3), (0.7, 0.4))
    assert shapes_of(page) == {"line1": [[0.7, 0.4], [0.2, 0.8]]}


def test_no_invalid_zone_is_finished_and_no_invalid_name_offered(page):
    for words, points in {
        "Pick each corner": [(0.2, 0.5), (0.8, 0.5)],
        "lie on one line": [(0.2, 0.5), (0.5, 0.5), (0.8, 0.5)],
        "edges of zone1 cross": [(0.2, 0.2), (0.8, 0.8), (0.8, 0.2), (0.2, 0.8), (0.2, 0.2)],
    }.items():
        draw(page, "zone", *points)
        expect(page.locator(".draft-bar:visible")).to_contain_text(words)
        expect(page.get_by_role("button", name="Finish")).to_be_disabled()
        page.keyboard.press("Escape")
    draw(page, "line", (0.2, 0.2), (0.2, 0.8))
    draw(page, "line", (0.6, 0.2), (0.6, 0.8))
    for name, words in {" ": "A line needs a name.", "line1": "Two lines are named line1."}.items():
        page.get_by_role("textbox", name="Name").fill(name)
        expect(page.get_by_text(words)).to_be_visible()
        expect(page.get_by_role("textbox", name="YAML")).to_be_hidden()
    page.get_by_role("textbox", name="Name").fill("__proto__")
    assert list(shapes_of(page)) == ["line1", "__proto__"]


def test_the_page_accepts_no_zone_that_the_server_refuses(page):
    zones = (np.random.default_rng(0).integers(4, size=(400, 3, 2)) / 10).tolist()
    zones += [[*corners, corners[1]] for corners in zones]
    problems = page.evaluate(
        """async (zones) => {
          const { problemOf } = await import("./page/shapes/shapes.js");
          return zones.map((points) => problemOf({ kind: "zone", name: "a", points }, []));
        }""",
        zones,
    )
    for corners, problem in zip(zones, problems, strict=True):
        with pytest.raises(ValueError, match="one line") if problem else nullcontext():
            ZoneShape(points=corners)
    assert 0 < sum(map(bool, problems)) < len(zones)
