"""What the tests of the live page do again and again."""

import yaml
from playwright.sync_api import expect

from tests.support import eventually


def open_photo(page, url, path):
    page.goto(url)
    page.set_input_files("#file", path)


def drawn_texts(page, condition):
    return eventually(lambda: condition(texts := page.evaluate("drawn.texts")) and (texts,))[0]


def start_camera(page, url):
    page.goto(url)
    page.get_by_role("button", name="Start camera").press("Enter")


def listed(page):
    return page.locator("#objects li span:first-child")


def expect_stopped(page):
    expect(page.locator("#badge")).to_have_text("Stopped")
    expect(listed(page)).to_have_count(0)
    expect(page.locator(".figures dd")).to_have_text(["–"] * 3)


def expect_live(page):
    expect(listed(page).first).to_be_visible()
    expect(page.locator("#badge")).to_be_hidden()
    expect(page.locator("#notice")).to_be_hidden()


def skip_time_until(page, locator, text):
    """The page needs `clock.install`."""
    eventually(lambda: text in locator.text_content() or page.clock.fast_forward(1000))


def spot(page, x, y):
    """Where these fractions of the picture are in the window."""
    box = page.locator(".overlay:visible").evaluate(
        "it => (it.scrollIntoView({ block: 'nearest' }), it.getBoundingClientRect().toJSON())"
    )
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def draw(page, kind, *points):
    press(page, f"Draw a {kind}")
    for point in points:
        page.mouse.click(*spot(page, *point))


def open_camera(page, url, name="door"):
    page.goto(f"{url}/#cameras/{name}")
    expect(page.locator("#camera-name")).to_have_text(name)


def drag(page, start, end):
    page.mouse.move(*spot(page, *start))
    page.mouse.down()
    page.mouse.move(*spot(page, *end), steps=3)
    page.mouse.up()


def offered_yaml(page):
    return yaml.safe_load(page.get_by_role("textbox", name="YAML").input_value())


def rounded(points):
    """A pointer lands on whole pixels."""
    return [[round(share, 2) for share in point] for point in points]
