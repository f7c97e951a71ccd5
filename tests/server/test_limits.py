import asyncio
import gc
import select
import socket
import tracemalloc
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from PIL import Image
from starlette.requests import Request

from lookonce_models.errors import ImageError, UnavailableError
from lookonce_models.imaging import decoding
from lookonce_server.http import errors
from lookonce_server.http.errors import ErrorReplies
from tests.support import encoded, eventually


def start_upload(server, length, sent=b"", path=b"/detect"):
    connection = socket.create_connection(server.address, timeout=30)
    head = b"POST %b HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    connection.sendall(head % (path, length) + sent)
    return connection


def test_a_declared_size_is_refused_before_the_body_is_sent(rig):
    with start_upload(rig(max_bytes=1000), 1001) as connection:
        assert connection.recv(999).startswith(b"HTTP/1.1 413")


def test_an_oversized_body_is_refused_whole_or_chunked(rig):
    server = rig(max_bytes=1000)
    for content in (bytes(3_000_000), iter([bytes(600)] * 2)):
        response = server.http.post("/detect", content=content)
        assert response.status_code == 413
        assert "1,000 bytes" in response.json()["detail"]


def test_a_slow_sender_is_cut_off(rig):
    with start_upload(rig(body_timeout=0.1), 10, b"12") as connection:
        assert connection.makefile("rb").read().count(b"HTTP/1.1 408") == 1


def test_slow_senders_take_no_place_in_the_queue(rig, jpeg):
    server = rig(max_queue=1)
    with start_upload(server, 10, b"1") as first, start_upload(server, 10, b"1") as second:
        # The server asks for a body only once it has begun to read it.
        assert first.recv(99)[:12] == second.recv(99)[:12] == b"HTTP/1.1 100"
        assert server.post(jpeg).result().status_code == 200


def test_queued_bytes_are_bounded_and_given_back(rig, jpeg):
    server = rig(max_bytes=len(jpeg), max_queued_bytes=len(jpeg) + 10)
    first = server.occupy(jpeg)
    for content in (jpeg, iter([jpeg])):
        assert "queued bytes" in server.post(content).result().json()["detail"]
    server.gate.set()
    assert [first.result().status_code, server.post(jpeg).result().status_code] == [200, 200]


def test_only_a_flood_of_refusals_is_held_back(monkeypatch):
    holds = []

    async def sleep(seconds):
        holds.append(seconds)

    async def flood():
        replies, request = ErrorReplies(), Request({"type": "http", "path": "/detect"})
        for _ in range(1000):
            await replies.reply(request, UnavailableError("full"))
        await replies.reply(request, ImageError("bad"))

    monkeypatch.setattr(errors, "monotonic", lambda: 100.0)
    monkeypatch.setattr(errors, "asyncio", SimpleNamespace(sleep=sleep))
    asyncio.run(flood())
    assert len(holds) == 1000
    assert max(holds[:99]) < 0
    assert (holds[349], holds[-1]) == pytest.approx((1, 2))


def test_huge_images_wait_without_holding_up_others(rig, jpeg, monkeypatch):
    monkeypatch.setattr(decoding, "HUGE", 100)
    server, huge = rig(), encoded(Image.new("L", (11, 11)), "PNG")
    with decoding.ONE_HUGE_IMAGE:
        waiting = [server.post(huge) for _ in range(6)]
        server.wait_for_depth(6)
        assert server.post(jpeg).result().status_code == 200
    assert {each.result().status_code for each in waiting} == {200}


@pytest.mark.parametrize("path", ["/detect", "/v1/vision/detection"])
@pytest.mark.parametrize("is_larger", [True, False])
def test_a_stalled_upload_is_evicted(rig, jpeg, path, is_larger):
    """A smaller one is first given a second. The largest get none: they could trickle."""
    limit, key = 2 * len(jpeg), "key" if "vision" in path else None
    server = rig(api_key=key, max_bytes=limit, max_queued_bytes=limit)
    limiter = server.service._keyless_bytes if key else server.service._bytes
    sizes = [limit] if is_larger else [limit // 4] * 4

    def post():
        return server.http.post(path, files={"image": jpeg}, data={"api_key": "key"})

    with ExitStack() as stack:
        uploads = [
            stack.enter_context(start_upload(server, size, bytes(size - 1), path.encode()))
            for size in sizes
        ]
        eventually(lambda: limiter.used == sum(sizes) - len(sizes))
        assert post().is_success if is_larger else eventually(lambda: post().is_success, 20)
        replies = bytearray()

        def is_told():
            for upload in select.select(uploads, [], [], 0)[0]:
                replies.extend(upload.recv(999))
            return b"evicted this" in replies

        eventually(is_told, 20)


def test_clients_without_the_key_cannot_use_up_the_bytes(rig, jpeg):
    server = rig(api_key="key", max_bytes=len(jpeg), max_queued_bytes=len(jpeg))
    with start_upload(server, len(jpeg), jpeg[:-1], b"/v1/vision/detection"):
        eventually(lambda: server.service._keyless_bytes.used == len(jpeg) - 1)
        assert server.service._bytes.used == 0
        assert server.http.post("/detect", content=jpeg, headers={"X-API-Key": "key"}).is_success


def test_a_refused_body_is_freed_without_the_garbage_collector(rig):
    server, body = rig(), bytes(5_000_000)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(8):
            assert server.http.post("/detect", content=body).status_code == 400
        eventually(lambda: tracemalloc.get_traced_memory()[0] < 3 * len(body), seconds=10)
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_client_of_the_events_holds_a_streams_place_until_it_leaves(rig):
    server = rig(max_streams=1)
    with server.http.stream("GET", "/events") as reply:
        lines = reply.iter_lines()
        assert (next(lines), reply.headers["x-accel-buffering"]) == (": connected", "no")
        assert "1 open streams" in server.http.get("/events").json()["detail"]
    eventually(lambda: server.service.event_streams.used == 0)
