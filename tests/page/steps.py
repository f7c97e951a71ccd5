"""What the tests of the live page do again and again."""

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
