"""The server behind a real nginx, with the configuration that the docs give."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
from playwright.sync_api import expect
from websockets.sync.client import connect

from lookonce_loadtest import servers
from tests.page.conftest import config, door, serve  # noqa: F401
from tests.page.steps import draw, offered_yaml, press
from tests.support import ROOT, eventually, program

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; {temporary}
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


@contextmanager
def nginx_before(url, folder):
    port, kinds = servers.free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    [location] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
    (folder / "nginx.conf").write_text(
        CONFIGURATION.format(
            temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
            port=port,
            location=location.replace("http://127.0.0.1:8000", url),
        )
    )
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf"]) as nginx:

        def is_up():
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/vision/healthz").is_success

        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.terminate()


@pytest.fixture(scope="module")
def proxied(free_model, tmp_path_factory):
    flags = ["--root-path", "/vision/", "--allow-host", "app.example"]
    with (
        servers.lookonce("--model", free_model, *flags) as server,
        nginx_before(server.url, tmp_path_factory.mktemp("nginx")) as url,
    ):
        yield url


def test_the_api_its_docs_and_its_redirects_keep_the_prefix(proxied, jpeg):
    with httpx.Client(base_url=proxied, headers={"Host": "app.example"}) as http:
        [schema] = re.findall(r"url: '(.*)'", http.get("/vision/docs").text)
        assert http.get(schema).json()["servers"] == [{"url": "/vision"}]
        reply = http.post("/vision/detect/?classes=dog", content=jpeg, follow_redirects=True)
        assert (reply.url.path, len(reply.json()["detections"])) == ("/vision/detect", 1)
        assert http.post("/vision/v1/vision/detection").json()["success"] is False
    with connect(f"{proxied.replace('http', 'ws')}/vision/stream", origin=proxied) as stream:
        stream.send(jpeg)
        assert json.loads(stream.recv(60))["frame"] == 0


def test_the_live_page_works(proxied, page, photos):
    page.goto(f"{proxied}/vision")
    page.set_input_files("input[type=file]", photos / "cat.jpg")
    page.get_by_text("bicycle").filter(visible=True).first.wait_for()
    assert page.url == f"{proxied}/vision/"


@pytest.mark.parametrize("key", ["secret", None])
def test_a_cameras_shapes_are_saved_only_with_a_key(page, serve, door, tmp_path, key):  # noqa: F811
    keys = {"cameras": {"door": door}, "alerts": {"night": {"camera": "door"}}}
    server = serve(root_path="/vision", **keys | ({"api_key": key} if key else {}))
    with nginx_before(server.url, tmp_path) as url:
        page.goto(f"{url}/vision#cameras/door")
        if key:
            page.get_by_label("API key", exact=True).fill(key)
            page.keyboard.press("Enter")
        expect(page.locator("#totals")).to_contain_text("dog1")
        expect(page.locator("#alerts img")).to_be_visible()
        expect(page.locator("#camera-badge")).to_be_hidden()
        draw(page, "line", (0.25, 0.2), (0.25, 0.8))
        if key:
            press(page, "Save")
        expect(page.locator("#save-outcome")).to_contain_text("Saved." if key else "an API key")
        assert key or list(offered_yaml(page)["lines"]) == ["gate", "line1"]
        server.stop()
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
