import re
import signal
import time

from playwright.sync_api import expect

from lookonce_server.http.access import SiteGuard
from tests.page.steps import expect_live, expect_stopped, open_photo, skip_time_until, start_camera
from tests.support import eventually


def test_a_frozen_server(page, server):
    page.clock.install(time=time.time())
    start_camera(page, server.url)
    expect_live(page)
    server.signal_all(signal.SIGSTOP)
    try:
        skip_time_until(page, page.locator("#status"), "Slow to answer")
        skip_time_until(page, page.locator("#badge"), "Stopped")
        expect_stopped(page)
    finally:
        server.signal_all(signal.SIGCONT)
    expect_live(page)
    expect(page.get_by_role("status")).to_have_text("Connected")


def test_a_proxy_is_blamed_only_for_its_own_faults(page, server):
    page.goto(server.url)
    for status, words in {502: "The server does not answer", 404: "server answered 404"}.items():
        page.route("**/healthz", lambda route, _, status=status: route.fulfill(status=status))
        expect(page.get_by_role("alert")).to_contain_text(words)


def test_servers_with_the_same_models_have_the_same_revision(rig):
    first, second, other = (
        each.http.get("/healthz").headers["X-Models-Revision"]
        for each in (rig(), rig(), rig(models=("default",)))
    )
    assert first == second != other


def test_a_silent_stream_is_replaced(page, rig):
    server = rig()
    server.gate.clear()
    page.clock.install(time=time.time())
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    start_camera(page, server.url)
    eventually(lambda: server.batches)
    skip_time_until(page, page.locator("#notice"), "stopped answering frames")
    server.gate.set()
    expect_live(page)
    assert len(sockets) > 1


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
    backend.run = lambda *given, **options: time.sleep(0.3) or run(*given, **options)
    start_camera(page, server.url)
    expect(page.locator("#fps")).to_have_text(re.compile(r"^[0-3]\.\d$"))
    expect(page.locator("#dropped")).to_have_text(re.compile("^[1-9]"))


def test_the_api_reference_opens_beside_the_page_and_sends_its_json(page, server, photos):
    requested = []
    page.context.on("request", lambda request: requested.append(request.url))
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
    expect(docs.locator("body")).to_contain_text("did you mean confidence?")
    assert all(url.startswith((server.url, "data:", "blob:")) for url in requested)
    paths = page.request.get(f"{server.url}/openapi.json").json()["paths"].values()
    names = {operation["operationId"] for path in paths for operation in path.values()}
    assert {"detect", "list_models", "get_health", "list_cameras"} <= names
    expect_live(page)
