"""Fixtures for a real Chromium, with a clip as its camera."""

from itertools import islice

import pytest
from playwright.sync_api import sync_playwright

from tests.support import encoded, program
from tests.videos import pixels_of

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# The address bar's popups take 0.7 s of a core for each window. The flag replaces Playwright's own
# list, which has the last three.
UNWANTED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,HttpsUpgrades,PaintHolding"
)


@pytest.fixture(scope="session")
def clip(shared, tmp_path_factory):
    """A second in which one person stands in view, as Chromium's fake camera takes them."""
    path = tmp_path_factory.mktemp("camera") / "clip.mjpeg"
    frames = pixels_of(shared / "video/one-by-one-person-detection.mp4")
    path.write_bytes(b"".join(encoded(each[::2, ::2]) for each in islice(frames, 70, 100)))
    return path


@pytest.fixture(scope="module")
def browser(clip):
    camera = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={clip}"]
    alias = "--host-resolver-rules=MAP insecure.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"),
            args=[*QUIET, "--disable-gpu", f"--disable-features={UNWANTED}", *camera, alias],
        )


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        yield page
        assert faults == []
