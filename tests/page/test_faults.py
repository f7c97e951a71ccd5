import re
import signal
import time

import pytest
from playwright.sync_api import expect

from lookonce_loadtest import servers
from lookonce_server.http.access import SiteGuard
from tests.page.steps import expect_live, expect_stopped, open_photo, start_camera


def test_a_server_that_is_frozen_and_then_ended(page, free_model):
    with servers.lookonce("--model", free_model, "--device", "cpu") as server:
        start_camera(page, server.url)
        expect_live(page)
        server.signal_all(signal.SIGSTOP)
        expect(page.get_by_role("status")).to_have_text("Slow to answer")
        expect_stopped(page)
        server.signal_all(signal.SIGCONT)
        expect_live(page)
        expect(page.get_by_role("status")).to_have_text("Connected")
        server.signal_all(signal.SIGKILL)
        expect(page.get_by_role("status")).to_have_text("Reconnecting")
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect_stopped(page)


@pytest.mark.parametrize(
    ("status", "words"), [(502, "The server does not answer"), (404, "proxy .* answered 404")]
)
def test_a_proxy_is_blamed_only_for_its_own_faults(page, server, status, words):
    page.route("**/healthz", lambda route: route.fulfill(status=status, body="<h1>nginx</h1>"))
    page.goto(server.url)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(words))


def test_servers_with_the_same_models_have_the_same_revision(rig):
    first, second, other = (
        each.http.get("/healthz").headers["X-Models-Revision"]
        for each in (rig(), rig(), rig(models=("default",)))
    )
    assert first == second != other


def test_a_silent_stream_is_replaced(page, rig):
    sockets = []
    page.route_web_socket(
        "**/stream",
        lambda socket: sockets.append(socket) or (len(sockets) > 1 and socket.connect_to_server()),
    )
    start_camera(page, rig().url)
    expect(page.get_by_role("alert")).to_contain_text("stopped answering frames")
    expect_live(page)


def test_a_full_server_gives_advice_until_there_is_room(page, rig):
    server = rig(max_streams=1)
    with server.stream():
        start_camera(page, server.url)
        expect(page.get_by_role("alert")).to_contain_text("raise --max-streams")
    expect_live(page)


def test_a_refused_handshake_points_at_the_proxy(page, rig, monkeypatch):
    """The server sees what a proxy that rewrites `Host` would show it."""

    def rewritten(guard, scope, objection=SiteGuard._objection):
        headers = dict(scope["headers"]) | {b"host": b"127.0.0.1:1"}
        return objection(guard, scope | {"headers": list(headers.items())})

    server = rig()
    monkeypatch.setattr(SiteGuard, "_objection", rewritten)
    start_camera(page, server.url)
    expect(page.get_by_role("alert")).to_contain_text(f"--allow-origin {server.url}")
    monkeypatch.undo()
    expect_live(page)


def test_a_slow_server_shows_its_rate_and_what_was_dropped(page, rig):
    server = rig()
    run, backend = server._run, server.batcher.pipeline.backend
    backend.run = lambda *given, **options: time.sleep(1.2) or run(*given, **options)
    start_camera(page, server.url)
    expect(page.locator("#fps")).to_contain_text("0.")
    assert int(page.inner_text("#dropped")) > 0


def test_the_api_reference_needs_no_other_host(page, server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{server.url}/docs#/default/detect")
    expect(page.locator("body")).to_contain_text("did you mean confidence?")
    assert all(url.startswith((server.url, "data:")) for url in requested)
    paths = page.request.get(f"{server.url}/openapi.json").json()["paths"].values()
    names = {operation["operationId"] for path in paths for operation in path.values()}
    assert {"detect", "list_models", "get_health", "list_cameras"} <= names


def test_the_api_reference_opens_beside_the_page_and_sends_its_json(page, server, photos):
    open_photo(page, server.url, photos / "cat.jpg")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="API").click()
    docs = opened.value
    docs.click("#operations-default-detect .opblock-summary-control")
    docs.get_by_role("button", name="Try it out").click()
    docs.get_by_label("Request content type").select_option("application/json")
    with docs.expect_response("**/detect*") as reply:
        docs.get_by_role("button", name="Execute").click()
    assert reply.value.json()["image"] == {"width": 1, "height": 1}
    expect_live(page)
