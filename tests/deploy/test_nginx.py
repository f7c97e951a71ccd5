"""The server behind a real nginx, with the configuration that the docs give."""

import json
import re
import subprocess
from contextlib import suppress

import httpx
import pytest
from websockets.sync.client import connect

from lookonce_loadtest import servers
from tests.support import ROOT, eventually, program

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; {temporary}
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


@pytest.fixture(scope="module")
def proxied(free_model, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), servers.free_port()
    [location] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    flags = ["--root-path", "/vision/", "--allow-host", "app.example"]
    with servers.lookonce("--model", free_model, *flags) as server:
        (folder / "nginx.conf").write_text(
            CONFIGURATION.format(
                temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
                port=port,
                location=location.replace("http://127.0.0.1:8000", server.url),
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
