import json
import socket

import httpx
import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from lookonce_loadtest import servers
from tests.support import eventually

KEY = "s3cret-key"
GUARDED = [
    ("POST", "/detect"),
    ("GET", "/models"),
    ("POST", "/v1/vision/detection"),
    ("POST", "/v1/vision/custom/free"),
    ("POST", "/v1/vision/custom/list"),
    ("GET", "/v2/models/free"),
    ("GET", "/v2/models/free/ready"),
    ("POST", "/v2/models/free/infer"),
]


@pytest.fixture(scope="module")
def locked(free_model):
    with servers.lookonce("--model", free_model, env={"LOOKONCE_API_KEY": KEY}) as running:
        yield running


@pytest.mark.parametrize(("method", "path"), GUARDED)
def test_the_key_guards_every_route_that_detects_or_lists_models(locked, method, path):
    def status(headers):
        return httpx.request(method, locked.url + path, headers=headers).status_code

    assert status({}) == status({"X-API-Key": "wröng".encode()}) == 401
    assert status({"X-API-Key": KEY}) == status({"Authorization": f"Bearer {KEY}"}) != 401


def test_the_key_guards_the_stream_and_is_never_logged(locked, jpeg):
    url = locked.url.replace("http", "ws") + "/stream"
    with pytest.raises(InvalidStatus, match="401"), connect(url):
        pass
    with connect(f"{url}?api_key={KEY}") as stream:
        stream.send(jpeg)
        assert json.loads(stream.recv(60))["frame"] == 0
    eventually(lambda: '"status":101' in locked.log.read_text())
    assert KEY not in locked.log.read_text()


def test_logs_are_json_lines_with_the_request_id(locked):
    headers = {"X-API-Key": KEY, "X-Request-ID": "abc-123"}
    response = httpx.post(f"{locked.url}/detect?model=a%0Ab", headers=headers)
    assert response.headers["x-request-id"] == "abc-123"
    eventually(lambda: "abc-123" in locked.log.read_text())
    entries = [json.loads(line) for line in locked.log.read_text().splitlines()]
    [entry] = [each for each in entries if each.get("request_id") == "abc-123"]
    assert (entry["route"], entry["status"]) == ("/detect", 404)
    assert not [each for each in entries if each["level"] == "error"]


def test_health_and_metrics_need_no_key(locked):
    for path in ("/healthz", "/readyz", "/metrics", "/v2/health/ready"):
        assert httpx.get(locked.url + path).status_code == 200


@pytest.mark.parametrize("allowed", [(), ("https://app.example",)])
def test_other_origins_get_neither_cors_nor_a_stream_unless_allowed(rig, allowed):
    server = rig(allowed_origins=allowed)
    for origin in (server.url, "https://app.example", "https://other.example", "null"):
        headers = server.http.get("/models", headers={"Origin": origin}).headers
        assert ("access-control-allow-origin" in headers) == (origin in allowed)
        try:
            with server.stream(origin=origin):
                status = 101
        except InvalidStatus as refusal:
            status = refusal.response.status_code
        assert status == (101 if origin in (server.url, *allowed) else 403)


EVIL = {"Origin": "https://other.example"}
REBOUND = {"Host": "other.example:8000", "Origin": "http://other.example:8000"}


@pytest.mark.parametrize(
    ("settings", "headers", "cause"),
    [
        ({}, EVIL, "--allow-origin"),
        ({}, {"Origin": "null"}, "--allow-origin"),
        ({}, {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, "--allow-origin"),
        ({}, REBOUND | {"Sec-Fetch-Site": "same-origin"}, "--allow-host"),
        ({}, {"Host": "localhost.other.example"}, "--allow-host"),
        ({}, {"Host": "LocalHost:1"}, None),
        ({}, {"Host": "[::1]:8000"}, None),
        ({}, {"Origin": "https://app.example", "Sec-Fetch-Site": "same-origin"}, None),
        ({"allowed_origins": (EVIL["Origin"],)}, EVIL, None),
        ({"allowed_hosts": ("*.example",)}, REBOUND, None),
        ({"api_key": KEY}, {"Host": "vision.example", "X-API-Key": KEY} | EVIL, None),
        ({"host": "0.0.0.0"}, REBOUND, None),
        ({"host": "0.0.0.0"}, EVIL, "--allow-origin"),
        ({"host": "0.0.0.0", "allowed_hosts": ("vision.example",)}, REBOUND, "--allow-host"),
    ],
)
def test_other_sites_cannot_post(rig, jpeg, settings, headers, cause):
    reply = rig(**settings).http.post("/detect", content=jpeg, headers=headers)
    assert reply.status_code == (403 if cause else 200)
    assert (cause or "dog") in reply.text


def test_a_rebound_name_gets_no_stream_and_no_page(rig):
    server = rig()
    with (
        pytest.raises(InvalidStatus, match="403"),
        socket.create_connection(server.address) as sock,
    ):
        connect("ws://other.example/stream", sock=sock, origin="http://other.example").close()
    assert {server.http.get(path, headers=REBOUND).status_code for path in ("/", "/metrics")} == {
        403
    }
