"""Clients that send too much, too little or too fast, or that stop reading."""

import os
import socket
import sys
from contextlib import ExitStack, suppress

import httpx
import pytest
from websockets.frames import Frame, Opcode

from lookonce_loadtest import servers
from lookonce_server.http import connections, stream_connections
from tests.support import eventually, metric, patched_command

MIB = 2**20
HANDSHAKE = (
    b"GET /stream?confidence=0&iou=1&max_detections=2000 HTTP/1.1\r\nHost: localhost\r\n"
    b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
# Runs the server with few descriptors, and 300 MiB more memory than it starts with.
CAPPED = """
import resource, uvicorn
from lookonce.cli import main

def run(*arguments, run=uvicorn.Server.run):
    pages = int(open("/proc/self/statm").read().split()[5])
    resource.setrlimit(resource.RLIMIT_DATA, (pages * resource.getpagesize() + 300 * 2**20,) * 2)
    run(*arguments)

resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
uvicorn.Server.run = run
if __name__ == "__main__":
    main()
"""


@pytest.fixture(scope="module")
def capped(free_model, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    flags = ["--model", free_model, "--device", "cpu", "--cores", 1]
    flags += ["--max-queued-bytes", 100 * MIB, "--max-bytes", 50 * MIB]
    env = patched_command(tmp_path_factory.mktemp("capped"), CAPPED)
    with servers.running("patched", "serve", *flags, ready="/readyz", env=env) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def connected(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=30)


def opened_stream(server):
    connection = connected(server)
    connection.sendall(HANDSHAKE)
    assert connection.recv(999).startswith(b"HTTP/1.1 101")
    return connection


def frame(data, opcode=Opcode.BINARY, fin=True):
    return Frame(opcode, data, fin).serialize(mask=True)


def detects(server, jpeg):
    return httpx.post(f"{server.url}/detect", content=jpeg, timeout=30).is_success


def read_to_end(connection):
    with suppress(ConnectionResetError):
        return connection.makefile("rb").read()
    return b""


@pytest.mark.parametrize(
    ("start", "more"),
    [
        (b"GET / HTTP/1.1\r\n", b"a: b\r\n"),
        (b"GET / HTTP/1.1\r\na: ", b"b"),
        (b"GET /", b"a"),
        (b"POST /detect HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"a: b\r\n"),
    ],
    ids=["many", "one", "path", "trailers"],
)
def test_endless_headers_are_cut_off(capped, jpeg, start, more):
    with connected(capped) as connection:
        connection.sendall(start)
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(400):
                connection.sendall(more * (MIB // len(more)))
    assert detects(capped, jpeg)


def test_the_limit_on_headers_is_exact_and_spares_bodies(capped, jpeg):
    def post(size):
        return httpx.post(f"{capped.url}/detect", content=jpeg, headers={"Cookie": "a" * size})

    assert post(65_000).is_success
    with connected(capped) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nCookie: %b\r\n\r\n" % (b"a" * 66_000))
        assert connection.recv(999).startswith(b"HTTP/1.1 431")


def test_silent_connections_are_evicted_for_a_request(capped, jpeg):
    with ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connected(capped))
        eventually(lambda: "within the limit of 128" in capped.log.read_text())
        assert detects(capped, jpeg)


@pytest.mark.parametrize("is_fragmented", [False, True])
def test_unfinished_messages_are_evicted(capped, jpeg, is_fragmented):
    data = bytes(30 * MIB)
    unfinished = frame(data, fin=False) if is_fragmented else frame(data)[:-1]
    with ExitStack() as stack:
        for _ in range(16):
            with suppress(ConnectionError):
                stack.enter_context(opened_stream(capped)).sendall(unfinished)
        with opened_stream(capped) as stream:
            stream.sendall(frame(jpeg))
            assert b'"label":"' in stream.recv(999)


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HTTP/1.1\r\nHo", b"GET /healthz HTTP/1.1\r\n\r\nGET", b"\r\n"],
    ids=["nothing", "half a head", "half a second head", "blank lines"],
)
def test_a_head_has_a_deadline(rig, monkeypatch, caplog, sent):
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 0.2)
    monkeypatch.setattr(connections, "_last_warnings", {})
    with connected(rig()) as connection:
        connection.sendall(sent)
        assert read_to_end(connection).count(b"HTTP/1.1") <= 1
    assert "no whole request within 0.2 s" in caplog.text


def test_a_slow_answer_is_no_silence_but_a_refused_body_that_stalls_is(rig, jpeg, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 0.1)
    monkeypatch.setattr(connections, "SECONDS_IDLE", 0.3)
    server = rig()
    waiting = server.occupy(jpeg)
    with connected(server) as connection:
        connection.sendall(b"POST /detect HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n")
        assert connection.recv(999).startswith(b"HTTP/1.1 413")
        connection.sendall(b"more")
        assert b"HTTP/1.1" not in read_to_end(connection)
    server.gate.set()
    assert waiting.result().is_success


def test_a_stream_that_stops_reading_loses_its_place(rig, jpeg, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_BETWEEN_CHECKS", 0.05)
    monkeypatch.setattr(connections, "SECONDS_TO_READ", 0.2)
    server = rig(models=("default",))
    with opened_stream(server) as stream:

        def is_cut_off():
            with suppress(ConnectionError):
                stream.sendall(frame(jpeg))
            return metric(server.http, "open_streams") == 0

        eventually(is_cut_off, 30)


def test_a_flood_of_messages_is_read_at_the_allowed_rate_and_none_is_lost(rig, jpeg, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(stream_connections, "monotonic", lambda: clock[0] + 10)
    monkeypatch.setattr(stream_connections, "thread_time", lambda: 0)
    monkeypatch.setattr(stream_connections, "PIECE", 700)
    server = rig()

    def taken():
        return sum(metric(server.http, f"{kind}_frames_total") for kind in ("dropped", "bad"))

    with opened_stream(server) as stream:
        stream.sendall(frame(os.urandom(1)) * 3000)
        eventually(lambda: taken() >= 900)
        assert detects(server, jpeg)
        assert taken() <= 1100
        monkeypatch.setattr(stream_connections, "MESSAGES_A_SECOND", 10**9)
        clock[0] = 1
        eventually(lambda: taken() == 3000)


def test_many_small_fields_are_refused(capped):
    with connected(capped) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\n" + b"a:\r\n" * 202)
        assert connection.recv(999).startswith(b"HTTP/1.1 431")


def test_pipelined_requests_are_all_answered_and_not_read_far_ahead(capped, jpeg):
    post = b"POST /detect HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(jpeg), jpeg)
    with connected(capped) as connection:
        connection.sendall(post * 20 + b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert read_to_end(connection).count(b"HTTP/1.1 200") == 21

    large = b"GET /openapi.json HTTP/1.1\r\nCookie: %b\r\n\r\n" % (b"a" * 60_000)
    with connected(capped) as connection:
        connection.settimeout(1)
        with pytest.raises(TimeoutError):  # noqa: PT012
            for _ in range(20_000):
                connection.sendall(large)
        assert detects(capped, jpeg)


def test_an_idle_stream_keeps_no_frame(capped):
    message = frame(bytes(30 * MIB))
    with ExitStack() as stack:
        for _ in range(12):
            stream = stack.enter_context(opened_stream(capped))
            stream.sendall(message)
            assert b"not a readable image" in stream.recv(999)
