"""Every way of watching gives the same events for the same frames."""

import json
import threading
from contextlib import ExitStack, closing
from itertools import islice
from types import SimpleNamespace

import av
import numpy as np
import pytest
from onnx import helper

from lookonce import Client, Detector
from lookonce_models.errors import CameraLostError, ImageError
from lookonce_models.video.camera import Camera
from lookonce_models.video.reading import Frame, Video
from tests.graphs import write_model
from tests.support import cli, encoded, eventually, metric

REGIONS = {
    "lines": {"gate": [[0.5, 0], [0.5, 1]]},
    "zones": {"middle": [[0.3, 0], [0.7, 0], [0.7, 1], [0.3, 1]]},
}
FLAGS = ["--line", "gate=0.5,0,0.5,1", "--zone", "middle=0.3,0,0.7,0,0.7,1,0.3,1"]
LOST, NEW_MODEL = "lost", "new model"
# Where the object is. It passes the gate unseen, then seen, and then while the model changes.
SCRIPT = [0.4, 0.4, 0.4, LOST, 0.6, 0.6, 0.5, 0.4, 0.4, NEW_MODEL, 0.6, 0.6]
FRAMES = len(SCRIPT) - 2
EXPECTED = [
    ("appeared", "a", 1), ("entered", "a", 1), ("exited", "a", 1), ("left", "a", 1),
    ("appeared", "a", 2), ("entered", "a", 2), ("out", "a", 2), ("exited", "a", 2),
    ("left", "a", 2), ("appeared", "b", 3), ("entered", "b", 3),
]  # fmt: skip


def write_follower(path, *labels):
    """A model that reports one box, as far to the right as the image is bright."""
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["planes"], axes=[1], keepdims=0),
        helper.make_node("ReduceMean", ["planes"], ["mean"], axes=[1, 2]),
        helper.make_node("Mul", ["mean", "shift"], ["shifted"]),
        helper.make_node("Add", ["shifted", "box"], ["output"]),
    ]
    shift, box = np.float32([64, 0, 64, 0, 0, 0]), np.float32([-10, 20, 10, 50, 0.9, 0])
    metadata = {"names": repr(list(labels)), "end2end": "True"}
    return write_model(path, nodes, ["output"], (1, 3, 64, 64), metadata, shift=shift, box=box)


def play(change_model, seconds_lost=1.5):
    """Each frame's pixels and time, and in its turn the loss."""
    time = 0
    for step in SCRIPT:
        if step == NEW_MODEL:
            change_model()
        elif step == LOST:
            yield CameraLostError("unplugged", time), time
            time += seconds_lost
        else:
            yield np.full((64, 64, 3), round(255 * step), np.uint8), time
            time += 0.2


@pytest.fixture
def model(tmp_path):
    return write_follower(tmp_path / "live.onnx", "a")


@pytest.fixture
def film(monkeypatch):
    """Make every camera play the script, once this is called with a way to change the model."""
    played, has_begun = SimpleNamespace(), threading.Event()

    def look(camera, timeout):
        if not has_begun.wait(timeout):
            return None
        pixels, time = next(played.steps, (None, None))
        if pixels is None:
            raise ImageError("the script is over")
        if isinstance(pixels, CameraLostError):
            raise pixels
        camera.received += 1
        return Frame(av.VideoFrame.from_ndarray(pixels, "rgb24"), time)

    def begin(change_model):
        played.steps = play(change_model)
        has_begun.set()

    def open_live(video, *_, **__):
        video.is_live, video.seconds, video.rate = True, 0, 5

    monkeypatch.setattr(Video, "__init__", open_live)
    monkeypatch.setattr(Camera, "_keep_receiving", lambda _: None)
    monkeypatch.setattr(Camera, "look", look)
    return begin


def reload(server, model, *other_labels):
    registry = server.service.registry
    before = registry.revision
    write_follower(model, "b", *other_labels)
    eventually(lambda: registry.revision != before)


def swap(detector, model):
    detector.pipeline = Detector(write_follower(model, "b"), device="cpu").pipeline


def from_the_servers_camera(model, film, rig, monkeypatch):
    door = {"url": "0", "fps": 50, "skip_still": False, **REGIONS}
    server = rig(models=[str(model)], cameras={"door": door}, keep_days=36_500)  # It is 1970.
    film(lambda: reload(server, model))
    eventually(lambda: metric(server.http, "camera_frames_total") == FRAMES)
    server.http.get("/counts")  # It waits for the store.
    events = server.http.get("/events/history").json()["events"]
    return [each for each in reversed(events) if "label" in each]


def from_a_stream(model, film, rig, monkeypatch):
    """A stream has no camera to lose. It falls silent, for longer than a track lasts."""
    server, events = rig(models=[str(model)]), []
    with server.stream() as stream:
        stream.send(json.dumps(REGIONS))
        for pixels, time in play(lambda: reload(server, model), seconds_lost=3):
            if isinstance(pixels, np.ndarray):
                clock = SimpleNamespace(time=lambda time=time: time)
                monkeypatch.setattr("lookonce_server.inference.stream.time", clock)
                stream.send(encoded(pixels, "PNG"))
                events += json.loads(stream.recv(60))["events"]
    return events


def from_python(model, film, rig, monkeypatch):
    detector = Detector(model, device="cpu")
    film(lambda: swap(detector, model))
    with closing(detector.stream(0, **REGIONS)) as results:
        return [event.model_dump() for each in islice(results, FRAMES) for event in each.events]


def printed(*flags):
    lines = cli("detect", "0", "--json", *FLAGS, *flags).stdout.splitlines()
    return [event for line in lines for event in json.loads(line)["events"]]


def from_detect(model, film, rig, monkeypatch):
    detector = Detector(model, device="cpu")
    monkeypatch.setattr("lookonce_models.detector.Detector", lambda *_, **__: detector)
    film(lambda: swap(detector, model))
    return printed()


def from_detect_with_a_server(model, film, rig, monkeypatch):
    server = rig(models=[str(model)])
    film(lambda: reload(server, model))
    return printed("--server", server.url)


@pytest.mark.parametrize(
    "watch",
    [from_the_servers_camera, from_a_stream, from_python, from_detect, from_detect_with_a_server],
)
def test_a_lost_camera_and_a_new_model_give_the_same_events(watch, model, film, rig, monkeypatch):
    events = watch(model, film, rig, monkeypatch)
    told = [
        (each.get("direction", each["type"]), each["label"], each["track_id"]) for each in events
    ]
    assert told == EXPECTED
    assert [each["box"]["x1"] for each in events] == [15.6] * 4 + [28.4] * 2 + [15.6] * 3 + [
        28.4
    ] * 2


@pytest.mark.parametrize("way", ["camera", "remote camera", "stream", "client"])
def test_a_class_id_keeps_its_meaning_over_a_reload(way, model, rig, http_camera, jpeg):
    """The model only ever finds its class 0. That is `a` at first, and `b` afterwards."""
    door = {"url": f"{http_camera.url}/snapshot", "classes": [0], "skip_still": False, "fps": 20}
    server = rig(models=[str(model)], cameras={"door": door} if way == "camera" else {})
    with ExitStack() as stack:
        if way == "stream":
            stream = stack.enter_context(server.stream("?classes=0"))
            looks = iter(lambda: stream.send(jpeg) or json.loads(stream.recv(60)), None)
        elif way == "client":
            results = stack.enter_context(Client(server.url)).stream(door["url"], classes=[0])
            looks = (each.model_dump() for each in stack.enter_context(closing(results)))
        else:
            host = (
                server if way == "camera" else rig(cameras={"door": door | {"server": server.url}})
            )
            [watcher] = host.service.cameras.watchers

            def after_two_looks():
                due = watcher.frames + 2
                eventually(lambda: watcher.frames >= due)
                return host.http.get("/cameras").json()["cameras"][0]

            looks = iter(after_two_looks, None)
        assert [each["label"] for each in next(looks)["detections"]] == ["a"]
        reload(server, model, "a")
        assert next(looks)["detections"] == []


def test_a_reload_to_a_model_without_a_lines_class_names_it(model, rig, http_camera):
    lines = {"gate": {"points": REGIONS["lines"]["gate"], "classes": ["a"]}}
    door = {"url": f"{http_camera.url}/snapshot", "lines": lines}
    server = rig(models=[str(model)], cameras={"door": door})
    assert server.http.get("/cameras").json()["cameras"][0]["shapes"]["lines"] == lines
    reload(server, model)
    [watcher] = server.service.cameras.watchers
    assert "the model has no class 'a'" in eventually(lambda: watcher.fault)


def test_a_loss_is_told_even_if_the_camera_is_back_before_the_next_look(http_camera, monkeypatch):
    receive, faults = Camera._receive, [ImageError("unplugged")]

    def fail_once(camera):
        if faults:
            raise faults.pop()
        receive(camera)

    monkeypatch.setattr(Camera, "_receive", fail_once)
    with Camera(f"{http_camera.url}/snapshot", 5) as camera:
        eventually(lambda: camera.received)
        with pytest.raises(CameraLostError, match="unplugged"):
            camera.look(60)
        assert camera.look(60).pixels().shape == (500, 741, 3)
