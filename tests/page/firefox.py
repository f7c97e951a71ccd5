"""Drive a stock Firefox through geckodriver, by W3C WebDriver. Playwright needs its own build."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from lookonce_loadtest import servers
from tests.support import eventually, program

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
PREFERENCES = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    # With no names and no proxy, it reaches no other host.
    "network.proxy.type": 0,
    "network.dns.disabled": True,
    "browser.download.folderList": 2,
}


class Firefox:
    """Elements are named by CSS selectors, and are waited for."""

    def __init__(self, session):
        self._session = session

    def goto(self, url):
        self._post("url", url=url)

    def run(self, script, *arguments):
        return self._post("execute/sync", script=script, args=arguments)

    def expect(self, selector, text):
        script = "const it = document.querySelector(arguments[0]);"
        script += "return it?.checkVisibility() && it.textContent.includes(arguments[1])"
        eventually(lambda: self.run(script, selector, text))

    def click(self, selector):
        self._post(f"element/{self._find(selector)}/click")

    def type(self, selector, text):
        self._post(f"element/{self._find(selector)}/value", text=str(text))

    def stroke(self, selector, *points):
        """Press at the first of these fractions of the element, and let go at the last."""
        box = self.run(
            "return document.querySelector(arguments[0]).getBoundingClientRect()", selector
        )
        first, *others = (
            {
                "type": "pointerMove",
                "x": round(box["x"] + x * box["width"]),
                "y": round(box["y"] + y * box["height"]),
            }
            for x, y in points
        )
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        mouse = {"type": "pointer", "id": "mouse", "actions": [first, down, *others, up]}
        self._post("actions", actions=[mouse])

    def _find(self, selector):
        return self._post("element", using="css selector", value=selector)[ELEMENT]

    def _post(self, path, **body):
        reply = self._session.post(path, json=body)
        assert reply.is_success, reply.text
        return reply.json()["value"]


@contextmanager
def running(downloads):
    # conda-forge's `firefox` is a script, which geckodriver refuses.
    binary = Path(program("firefox"))
    binary = next(binary.parent.glob("FirefoxApp/firefox"), binary)
    preferences = PREFERENCES | {"browser.download.dir": str(downloads)}
    options = {"binary": str(binary), "args": ["-headless"], "prefs": preferences}
    wishes = {"alwaysMatch": {"moz:firefoxOptions": options, "timeouts": {"implicit": 60_000}}}
    port = servers.free_port()
    command = [program("geckodriver"), "--port", str(port), "--websocket-port", "0"]
    with (
        subprocess.Popen(command) as driver,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as http,
    ):

        def is_up():
            with suppress(httpx.TransportError):
                return http.get("status")

        try:
            eventually(is_up)
            reply = http.post("session", json={"capabilities": wishes})
            assert reply.is_success, reply.text
            session = http.base_url.join(f"session/{reply.json()['value']['sessionId']}")
            http.base_url = session
            try:
                yield Firefox(http)
            finally:
                http.delete(session)
        finally:
            driver.terminate()
