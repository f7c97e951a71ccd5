"""A camera that is down says why, in plain words."""

import re
import socket
import threading
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

import pytest

from lookonce import Client
from lookonce_loadtest import servers
from lookonce_models.errors import OptionError
from lookonce_models.video.camera import Camera
from tests.cameras.test_detect import detecting
from tests.cameras.test_same_events import reload, write_follower
from tests.support import eventually

SCHEMES = ["rtsp", "rtsps", "http", "https"]


def fault_of(location):
    with Camera(location, 5) as camera:
        return eventually(lambda: camera.fault)


@pytest.fixture
def answering():
    """Start a server that answers each request with this line, and give its address."""

    def serve(listener, line):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(OSError):
                    while (request := connection.recv(10_000)) and line:
                        order = b"".join(re.findall(rb"CSeq: \d+\r\n", request))
                        connection.sendall(b"%s\r\n%s\r\n" % (line.encode(), order))

    def start(line):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=serve, args=(listener, line), daemon=True).start()
        return f"127.0.0.1:{listener.getsockname()[1]}"

    with ExitStack() as stack:
        yield start


@pytest.fixture
def no_names(monkeypatch):
    look_up = socket.getaddrinfo

    def only_loopback(host, *others, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *others, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_closed_port(scheme):
    url = f"{scheme}://127.0.0.1:{servers.free_port()}/a"
    assert fault_of(url) == "nothing answers at that address"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_unknown_name(scheme, no_names):
    # FFmpeg looks names up itself. One with an empty part fails without a query.
    name = "a..invalid" if scheme == "rtsp" else "a.invalid"
    assert fault_of(f"{scheme}://{name}/a") == "the name is not known"


@pytest.mark.parametrize("protocol", ["RTSP", "HTTP"])
@pytest.mark.parametrize(
    ("login", "status", "cause"),
    [
        ("me:wrong@", 401, "the password was refused"),
        ("", 401, "it asks for a password, and the URL has none"),
        ("", 403, "this user may not view it"),
        ("", 404, "it has nothing at that path"),
        ("", 453, "it refused the request"),
        ("", 503, "it is too busy, or has a fault of its own"),
    ],
)
def test_a_refusal(answering, monkeypatch, protocol, login, status, cause):
    monkeypatch.setattr("lookonce_models.video.camera.SECONDS_UNTIL_STALLED", 0)
    address = answering(f"{protocol}/1.0 {status} No")
    assert fault_of(f"{protocol.lower()}://{login}{address}/a").startswith(cause)


@pytest.mark.parametrize(
    ("scheme", "line", "cause"),
    [
        ("rtsp", "", "it does not answer as an RTSP camera"),
        ("http", "RTSP/1.0 400 No", "its answer broke off, or was not HTTP"),
        ("https", "HTTP/1.0 400 No", "no secure connection could be made"),
        ("rtsps", "RTSP/1.0 400 No", "no secure connection could be made"),
        ("rstp", "", "its URL begins with an unknown scheme"),
    ],
)
def test_the_wrong_protocol(answering, scheme, line, cause):
    assert fault_of(f"{scheme}://{answering(line)}/a").startswith(cause)


def test_a_web_page(http_camera):
    http_camera.files["a"] = lambda: ("text/html", [b"<p>Log in"])
    assert fault_of(f"{http_camera.url}/files/a") == "its data is not a video or a picture"


def test_files_and_local_cameras(tmp_path):
    assert fault_of(tmp_path / "a.mp4") == "cannot be opened: there is no such file"
    assert fault_of(tmp_path) == "cannot be opened: it is a folder"
    assert "it is damaged, or another kind of file" in fault_of(Path(__file__))
    assert "there is no such camera" in fault_of(987)


def test_a_remote_server(rig, http_camera, no_names):
    causes = {
        f"http://127.0.0.1:{servers.free_port()}": "nothing answers at that address",
        "http://a.invalid": "the name is not known",
        rig(api_key="secret").url: "the `api_key` is missing or wrong",
    }
    url = f"{http_camera.url}/snapshot"
    cameras = {f"c{number}": {"url": url, "server": each} for number, each in enumerate(causes)}
    watchers = rig(cameras=cameras).service.cameras.watchers
    eventually(lambda: all(each.fault for each in watchers))
    assert [each.fault for each in watchers] == [
        f"its server failed: {each}" for each in causes.values()
    ]


@pytest.fixture
def remote(rig, tmp_path, monkeypatch):
    """A server whose model has the class `a`, and a way to replace that by one without."""
    for module in ("lookonce_server.cameras.finders", "lookonce_models.watching.classes"):
        monkeypatch.setattr(f"{module}.SECONDS_BETWEEN_LABEL_CHECKS", 0.1)
    server = rig(models=[str(model := write_follower(tmp_path / "live.onnx", "a"))])
    return server, lambda: reload(server, model)


def test_a_remote_model_that_loses_a_lines_class(rig, remote, http_camera):
    (server, replace_model), gate = remote, {"points": [[0.5, 0], [0.5, 1]], "classes": [0]}
    door = {"url": f"{http_camera.url}/snapshot", "server": server.url, "lines": {"gate": gate}}
    [watcher] = rig(cameras={"door": door}).service.cameras.watchers
    eventually(lambda: watcher.is_up)
    replace_model()
    assert "the model has no class 'a'" in eventually(lambda: watcher.fault)


def test_detect_ends_once_a_remote_model_loses_a_lines_class(remote, http_camera):
    server, replace_model = remote

    flags = ["--server", server.url, "--line", "gate=0.5,0,0.5,1:0"]
    with detecting(f"{http_camera.url}/mjpeg", *flags) as (process, replies):
        next(replies)
        replace_model()
        _, errors = process.communicate(timeout=60)
    assert "the model has no class 'a'" in errors


def test_a_clients_stream_ends_once_the_model_loses_a_lines_class(remote, http_camera):
    (server, replace_model), gate = remote, {"points": [[0.5, 0], [0.5, 1]], "classes": [0]}
    with Client(server.url) as client:
        results = client.stream(f"{http_camera.url}/mjpeg", lines={"gate": gate})
        next(results)
        replace_model()
        with pytest.raises(OptionError, match="the model has no class 'a'"):
            list(islice(results, 200))
