import io
import json
import re
import signal
import threading
from contextlib import closing
from itertools import cycle

import httpx
import numpy as np
import pytest
from PIL import Image

from lookonce_loadtest import servers
from lookonce_loadtest.cameras.rtsp import Feed
from lookonce_models.errors import OptionError
from lookonce_server.process.configuration import read_settings
from tests.support import cli, cli_process, eventually, metric

REGIONS = {
    "lines": {"gate": [[0.5, 0], [0.5, 1]]},
    "zones": {"till": [[0.72, 0], [1, 0], [1, 1], [0.72, 1]]},
}
SECRET = "hunter2"


def cameras(http):
    return {each["name"]: each for each in http.get("/cameras").json()["cameras"]}


def events_of(lines, last):
    """Server-sent events, up to the first of the type `last`."""
    found = []
    for line in lines:
        if line.startswith("data: "):
            found.append(json.loads(line.removeprefix("data: ")))
            if found[-1]["type"] == last:
                return found
    raise AssertionError(f"the events ended after {found}")


def empty_until(is_up):
    while not is_up.is_set():
        yield from range(30)
    yield from range(30, 135)
    yield from cycle(range(30))


def test_an_rtsp_camera_is_counted_lost_and_found_again(serve, rtsp, there_and_back):
    door = {"url": f"{rtsp}/door?pwd={SECRET}", "classes": ["person"], **REGIONS}
    server = serve(cameras={"door": door}, cores=16)
    with httpx.Client(base_url=server.url, timeout=60) as http:
        eventually(lambda: "nothing at that path" in (cameras(http)["door"]["detail"] or ""))
        eventually(lambda: cameras(http)["door"]["events"])  # Its event is told once it is saved.
        with http.stream("GET", "/events") as reply:
            lines = reply.iter_lines()
            for rounds in (1, 2):
                is_up = threading.Event()
                with closing(Feed(f"{rtsp}/door", there_and_back, empty_until(is_up))):
                    events = events_of(lines, "camera_up")
                    is_up.set()
                    events += events_of(lines, "left")
                events += events_of(lines, "camera_down")
                assert [each.get("direction", each["type"]) for each in events] == [
                    "camera_up", "appeared", "in", "entered",
                    "exited", "out", "left", "camera_down",
                ]  # fmt: skip
                state = cameras(http)["door"]
                assert (state["up"], state["lines"]) == (
                    False,
                    {"gate": {"in": rounds, "out": rounds}},
                )
            assert set(np.diff([each["id"] for each in events])) == {1}
            assert (
                events[2].items() >= {"camera": "door", "label": "person", "line": "gate"}.items()
            )
            assert 0 < state["inferences"] < state["frames"]
            assert metric(http, "camera_crossings_total", camera="door", direction="in") == 2
            assert http.get("/cameras/door/snapshot.jpg").status_code == 503

            with http.stream(
                "GET", "/events", headers={"Last-Event-ID": str(events[4]["id"])}
            ) as again:
                assert events_of(again.iter_lines(), "camera_down") == events[5:]
            server.process.send_signal(signal.SIGTERM)
            assert not any(line.startswith("data") for line in lines)
    assert server.process.wait(20) == 0
    assert server.log.read_text().count("Serving on") == 1
    assert SECRET not in server.log.read_text() + json.dumps([events, state])


def test_each_kind_of_http_camera_works_and_bad_ones_harm_no_other(serve, http_camera, server):
    login = f"http://me:{SECRET}%2F@{http_camera.address}"
    good = {
        name: {"url": f"{login}/{name}/{SECRET}"}
        for name in ("mjpeg", "snapshot", "digest", "flaky")
    }
    good["remote"] = {"url": f"{login}/snapshot", "server": server.url, "model": "free"}
    nobody = f"127.0.0.1:{servers.free_port()}"
    bad = {
        "broken": {"url": f"{login}/broken"},
        "missing": {"url": f"{login}/{SECRET}"},
        "refused": {"url": f"rtsp://me:{SECRET}@{nobody}/{SECRET}"},
        "unserved": {"url": f"{login}/snapshot", "server": f"http://me:{SECRET}@{nobody}"},
    }
    watching = serve("--camera", f"flag={login}/snapshot", cameras=good | bad, api_key="k")
    with httpx.Client(base_url=watching.url, headers={"X-API-Key": "k"}) as http:
        eventually(lambda: all(cameras(http)[name]["frames"] > 5 for name in [*good, "flag"]))
        found = cameras(http)
        assert "Camera flaky is down" not in watching.log.read_text()
        labels = {name: found[name]["detections"][0]["label"] for name in good}
        assert labels == dict.fromkeys(good, "motorbike") | {"remote": "car"}
        causes = [
            "JPEG",
            "at that path (404)",
            "nothing answers",
            "its server failed: nothing answers",
        ]
        for name, cause in zip(bad, causes, strict=True):
            assert (found[name]["up"], cause in found[name]["detail"]) == (False, True), found[name]

        pictures = [
            http.get("/cameras/mjpeg/snapshot.jpg", params={"boxes": each}) for each in (0, 1)
        ]
        assert {Image.open(io.BytesIO(each.content)).size for each in pictures} == {(741, 500)}
        assert pictures[0].content != pictures[1].content
        assert http.get("/cameras/nothing/snapshot.jpg").json() == {"detail": "no camera 'nothing'"}
        assert http.get("/cameras/mjpeg/snapshot.jpg?boxes=x").status_code == 422
        for path in ("/cameras", "/cameras/mjpeg/snapshot.jpg", "/events"):
            assert httpx.get(watching.url + path).status_code == 401
        assert httpx.get(f"{watching.url}/cameras?api_key=k").is_success

        http_camera.running.clear()
        eventually(lambda: not any(each["up"] for each in cameras(http).values()))
        assert metric(http, "camera_up") == metric(http, "metrics_withheld") == 0
        http_camera.running.set()
        eventually(lambda: all(cameras(http)[name]["up"] for name in good))
        assert (
            SECRET not in watching.log.read_text() + json.dumps(found) + http.get("/metrics").text
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cameras:\n  door:\n    url: a\n    fsp: 5", "4: fsp: no such key"),
        ("cameras:\n  door:\n    fps: 5", "2: door: it needs a url"),
        (f"cameras:\n  a: http://cam/?pwd=1#{SECRET}", "2: a: a `#` in a URL is written %23"),
        ("cameras:\n  a: rtsp://me:$PASSWORD@cam", "2: a: a variable is written"),
        ("cameras:\n  a:\n    url: rtsps://a\n    trust: abc", "4: trust: .*neither a PEM file"),
        (f"cameras:\n  a:\n    url: rtsp://a\n    trust: {'a' * 64}", "2: a: `trust` needs"),
        ("cameras:\n  a/b: rtsp://x", "2: a/b: a camera's name has up to 64 letters"),
        ("cameras:\n  front door: rtsp://x", "2: front door: .* cannot have a space"),
        ("cameras:\n  door:\n  url: rtsp://x", "2: door: it is empty; give it a url"),
        (
            "cameras:\n  a:\n    url: a\n    lines:\n      gate:",
            "5: gate: it is empty; give it points",
        ),
        ("cameras:\n  a: rtsp://x\n  a: rtsp://y", "3: a: the name is given twice"),
        ("camera: [a=0, a=1]", "1: camera: the name 'a' is given twice"),
        ("cameras:\n  a: {url: a, skip-still: no, skip_still: no}", "2: skip_still: .*twice"),
        (f"cameras:\n  a: me:{SECRET}@cam/live", "2: a: .*begins with its scheme"),
        ("cameras:\n  a: 192.0.2.1:554/live", "2: a: .*begins with its scheme"),
        (f"cameras:\n  a: cam.example/a.mp4?p={SECRET}", "2: a: .*begins with its scheme"),
        ("cameras:\n  a: cam.example", "2: a: .*begins with its scheme"),
        ("cameras:\n  a: rtsp:/cam/live", "2: a: .*begins with its scheme"),
        ("cameras:\n\u00a0 a: rtsp://x", r"2: it has a non-breaking .*U\+00A0"),
        ("cameras:\n  a:\u00a0rtsp://x", "2: it has a non-breaking"),
        ("cameras:\n  a: {<<: 5}", "2: `<<` takes keys and values"),
        ("cameras: &a\n  a: {<<: *a}", "an anchor is used inside itself"),
        ("a: &a\n  fsp: 1\ncameras:\n  a: {<<: *a, url: a}", "2: fsp: no such key"),
        (
            "cameras:\n  a:\n    url: a\n    lines:\n      b: [[5, 0], [0, 1]]",
            "5: b: .*less than or equal to 1, and not pixels",
        ),
        (
            f"notify:\n  mqtt: tcp://me:{SECRET}@a",
            "2: mqtt: expected a URL that begins with mqtt://",
        ),
    ],
)
def test_a_mistake_names_its_line(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(OptionError, match=cause) as caught:
        read_settings({}, tmp_path / "a.yaml")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("rtsp://me:${WORD}@cam/", "rtsp://me:1%23%2F%40%25%26%2B@cam/"),
        ("http://cam/?password=${WORD}&a=b", "http://cam/?password=1%23/@%25%26%2B&a=b"),
        ("rtsp://cam/user=me&password=${WORD}", "rtsp://cam/user=me&password=1%23/@%25%26%2B"),
        ("${BASE}?password=${WORD}", "http://cam/a?password=1%23/@%25%26%2B"),
        ("http://cam/${WORD}", "http://cam/1%23/@%&+"),
    ],
)
def test_a_variable_in_a_url_needs_no_escaping(tmp_path, monkeypatch, written, read):
    monkeypatch.setenv("WORD", "1#/@%&+")
    monkeypatch.setenv("BASE", "http://cam/a")
    (tmp_path / "a.yaml").write_text(f"cameras:\n  a: {written}")
    assert read_settings({}, tmp_path / "a.yaml").cameras["a"].url == read


def test_cameras_share_defaults_and_keys_take_dashes(tmp_path):
    (tmp_path / "a.yaml").write_text("""
defaults: &defaults  # A comment may hold\u00a0anything.
  fps: 2
  skip-still: false
strict: &strict {fps: 3, max-detections: 7}
models: [{source: default, max-batch: 2}]
cameras:
  front-door: {<<: [*defaults, *strict], url: missing/clip.mp4}
  yard:
    skip_still: true
    <<: *defaults
    url: rtsp://cam
    lines: {side-gate: [[0, 0], [1, 1]]}
""")
    settings = read_settings({}, tmp_path / "a.yaml")
    assert {
        name: (each.fps, each.skip_still, each.max_detections, list(each.lines))
        for name, each in settings.cameras.items()
    } == {"front-door": (2, False, 7, []), "yard": (2, True, 300, ["side-gate"])}
    assert settings.models[0].max_batch == 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("serve --camera a=0 --camera a=1", "--camera: the name 'a' is given twice"),
        ("serve --camera a=192.0.2.1/live", "--camera: .*begins with its scheme"),
        ("detect 192.0.2.1/live", "begins with its scheme"),
        ("detect a.mp4 --line a=0,0,1,1 --line a=0,1,1,0", "the name 'a' is given twice"),
        ("detect a.mp4 --line a=320,0,320,480", "not pixels"),
    ],
)
def test_a_mistake_in_a_flag_names_its_cause(command, cause):
    with pytest.raises(OptionError, match=cause):
        cli(*command.split())


def test_without_the_key_the_metrics_do_not_change_with_what_a_camera_sees(rig, http_camera):
    server = rig(api_key="k", cameras={"bed": {"url": f"{http_camera.url}/snapshot", **REGIONS}})
    with httpx.Client(base_url=server.url, headers={"Authorization": "Bearer k"}) as http:
        eventually(lambda: metric(http, "camera_up") and metric(http, "detections_total"))
        assert metric(http, "metrics_withheld") == 0
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        text = server.http.get("/metrics", headers=headers).text
        assert not re.search("camera|detections|frames|batch_size|stage|queue", text)
    assert metric(server.http, "metrics_withheld") == metric(server.http, "model_info") == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--camera", f"rtsp://cam/?pwd={SECRET}"], "--camera: expected NAME=URL"),
        (["--camera", "a=0", "--workers", 2], "a server with cameras is one process"),
    ],
)
def test_a_bad_flag_stops_start_up(flags, cause):
    run = cli_process("serve", "--port", 0, *flags)
    assert (run.returncode, cause in run.stderr, SECRET in run.stderr) == (1, True, False)
