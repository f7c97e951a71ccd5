import asyncio
import os
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

from lookonce_models.errors import OptionError
from lookonce_server import service
from lookonce_server.cameras import watcher
from lookonce_server.cameras.following import Follower
from lookonce_server.process.configuration import read_settings
from tests.rig import Rig
from tests.support import eventually

ALL = "[[0, 0], [1, 0], [1, 1], [0, 1]]"
SHAPES = {"zones": {"all": [[0, 0], [1, 0], [1, 1], [0, 0.99]]}, "lines": {}}


@pytest.fixture
def file(tmp_path, http_camera, free_model, monkeypatch):
    monkeypatch.setattr(service, "SECONDS_BETWEEN_TICKS", 0.05)
    monkeypatch.setenv("CAMERA", f"{http_camera.url}/snapshot")
    (file := tmp_path / "a.yaml").write_text(
        f"model: {free_model}\ndevice: cpu\ndata_dir: {tmp_path}/data\ncameras:\n"
        + "".join(
            f"  {name}:  # Ours\n    url: ${{CAMERA}}\n    zones:\n      all: {ALL}\n"
            for name in ("door", "yard")
        )
    )
    return file


@pytest.fixture
def start(file):
    started = []

    def start(**more):
        started.append(Rig(**dict(read_settings({"port": 0}, file)) | more))
        return started[-1].http

    yield start
    for each in started:
        each.stop()


def state(http):
    listed = http.get("/cameras").json()
    return listed | {each["name"]: each for each in listed["cameras"]}


def story(http, camera):
    events = http.get(f"/events/history?camera={camera}").json()["events"]
    return [each["type"] for each in reversed(events) if each.get("label", "dog") == "dog"]


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new, 1))


def test_cameras_and_rules_follow_the_file_and_others_keep_their_tracks(file, start):
    http, begun = start(), ["camera_up", "appeared", "entered"]
    eventually(lambda: story(http, "door") == story(http, "yard") == begun)
    edit(file, "yard:", "shed:")
    edit(file, "cameras:", "alerts:\n  dog: {camera: door, zone: all, classes: [dog]}\ncameras:")
    eventually(lambda: "shed" in state(http) and story(http, "shed") == begun)
    eventually(lambda: story(http, "door") == [*begun, "alert"])
    assert story(http, "yard") == [*begun, "exited", "left", "camera_down"]
    assert "yard" not in state(http)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("zones:", "zonse:", "a.yaml:7: zonse: no such key"),
        ("    zones:", "    classes: [unicorn]\n    zones:", "camera door: .*no class 'unicorn'"),
        ("cameras:", "alerts: {a: {camera: door, zone: al}}\ncameras:", "needs the zone 'al'"),
        ("cameras:", "api_key: k\ncameras:", "`api_key` needs a restart"),
        (None, "", "it is empty"),
    ],
)
def test_a_bad_file_is_refused_and_the_old_one_stays(file, start, caplog, old, new, cause):
    http, good = start(), file.read_text()
    file.write_text(good.replace(old, new, 1) if old else new)
    with pytest.raises(OptionError, match=cause):
        raise OptionError(eventually(lambda: state(http)["config_fault"]))
    assert caplog.text.count("Keeping the old configuration") == 1
    assert http.put("/cameras/door/shapes", json=SHAPES).status_code == 409
    eventually(lambda: state(http)["door"]["zones"]["all"] and state(http)["yard"]["up"])
    file.write_text(good)
    eventually(lambda: not state(http)["config_fault"])
    assert "camera_down" not in story(http, "door")


def test_a_file_is_not_followed_while_it_is_being_written(file):
    async def change(settings):
        followed.append(list(settings.cameras))

    async def write_slowly():
        for text in (whole, whole.partition("  yard:")[0], *[whole.replace("yard", "shed")] * 2):
            file.write_text(text)
            await follower.follow()

    whole, followed = file.read_text(), []
    cameras = SimpleNamespace(settings=read_settings({}, file), change=change, new_finders=id)
    follower = Follower(cameras)
    asyncio.run(write_slowly())
    assert followed == [["door", "shed"]]


def test_a_new_source_and_a_new_limit_on_pictures_are_followed(file, start):
    edit(file, "cameras:", "alerts: {a: {camera: door, classes: [dog], cooldown: 0}}\ncameras:")
    http = start()
    eventually(lambda: "alert" in story(http, "door"))
    [first] = http.get("/events/history?type=alert").json()["events"]
    assert http.get(first["picture"]).is_success
    edit(file, "cameras:\n  door:", "max_picture_bytes: 1\ncameras:\n  door:\n    fps: 4")
    eventually(lambda: story(http, "door").count("camera_up") == 2)
    eventually(lambda: http.get(first["picture"]).status_code == 404)


def test_a_worker_that_replaces_another_begins_with_the_file_as_it_is_now(file, start):
    cameras = read_settings({}, file).cameras
    edit(file, "yard:", "shed:")
    assert [each["name"] for each in state(start(cameras=cameras))["cameras"]] == ["door", "shed"]


def test_an_alert_never_gets_the_picture_of_a_later_frame(file, start, monkeypatch):
    def fail_once(_):
        monkeypatch.setattr(watcher, "jpeg_of", lambda _: b"later")
        raise MemoryError

    monkeypatch.setattr(watcher, "jpeg_of", fail_once)
    edit(file, "cameras:", "alerts: {a: {camera: door}}\ncameras:")
    http = start()
    [alert] = eventually(lambda: http.get("/events/history?type=alert").json()["events"])
    assert http.get(alert["picture"]).status_code == 404


def test_a_file_that_is_read_only_is_not_replaced(file, start, monkeypatch):
    http, before = start(), file.read_text()
    monkeypatch.setattr(os, "access", lambda path, _: path != file)  # Root may write to any.
    assert http.put("/cameras/door/shapes", json=SHAPES).status_code == 409
    assert file.read_text() == before


def test_a_server_without_cameras_can_gain_them(file, start):
    whole = file.read_text()
    file.write_text(whole.partition("cameras:")[0])
    http = start(workers=1)
    file.write_text(whole)
    eventually(lambda: "door" in state(http) and state(http)["door"]["zones"]["all"])


def test_saved_shapes_are_in_the_file_and_in_use_and_totals_go_on(file, start):
    http, before = start(), file.read_text()
    eventually(lambda: "entered" in story(http, "door"))
    assert state(http)["door"]["can_save"]
    assert http.put("/cameras/door/shapes", json=SHAPES).json() == SHAPES
    assert state(http)["door"]["shapes"] == SHAPES
    new = "[[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.99]]"
    assert file.read_text() == before.replace(ALL, new, 1)
    eventually(lambda: story(http, "door")[1:] == ["appeared", "entered", "exited", "entered"])
    assert state(http)["door"]["totals"]["zones"]["all"]["dog"] == {"in": 2, "out": 1}


def test_a_put_never_replaces_shapes_that_no_client_could_have_seen(file, start, monkeypatch):
    monkeypatch.setattr(service, "SECONDS_BETWEEN_TICKS", 3600)
    http = start()
    edit(file, "all:", "renamed:")
    refused = http.put("/cameras/door/shapes", json=SHAPES)
    assert (refused.status_code, "renamed" in file.read_text()) == (409, True)
    assert list(state(http)["door"]["shapes"]["zones"]) == ["renamed"]
    assert http.put("/cameras/door/shapes", json=SHAPES).is_success


def test_a_put_can_change_shapes_and_nothing_else(file, start):
    edit(file, "door:", "door: &door")
    edit(file, "  yard:", "  twin: *door\n  yard:")
    edit(file, "cameras:", "camera: flag=0\nalerts: {a: {camera: yard, zone: all}}\ncameras:")
    http, before, points = start(), file.read_text(), SHAPES["zones"]["all"]
    for camera, change, status, cause in [
        ("yard", {"url": "rtsp://other"}, 422, "url: Extra inputs"),
        ("yard", {"zones": {"all": [[0, 0], [9, 9], [0, 9]]}}, 422, "not pixels"),
        ("yard", {"zones": {"all": {"points": points, "classes": ["${HOME}"]}}}, 422, "variable"),
        ("yard", {"zones": {"all": {"points": points, "classes": ["elk"]}}}, 422, "no class"),
        ("yard", {"zones": {}}, 422, "needs the zone 'all'"),
        ("door", {}, 409, "other cameras share"),
        ("flag", {}, 409, "not under `cameras`"),
        ("none", {}, 404, "no camera"),
    ]:
        reply = http.put(f"/cameras/{camera}/shapes", json=SHAPES | change)
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    assert http.put("/cameras/yard/shapes", json={"zones": {}}).status_code == 422
    assert (file.read_text(), state(http)["flag"]["can_save"]) == (before, False)


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({"host": "0.0.0.0"}, {}, 403),
        ({"root_path": "/vision"}, {}, 403),
        ({}, {"X-Forwarded-For": "192.0.2.1"}, 403),
        ({}, {"Origin": "https://other.example"}, 403),
        ({"api_key": "k"}, {}, 401),
        ({"api_key": "k", "host": "0.0.0.0"}, {"X-API-Key": "k"}, 200),
    ],
)
def test_a_put_needs_the_key_or_this_machine(file, start, monkeypatch, settings, headers, status):
    if key := settings.get("api_key"):
        monkeypatch.setenv("LOOKONCE_API_KEY", key)
    before = file.read_text()
    url = start(**settings).base_url.join("/cameras/door/shapes")
    assert httpx.put(url, json=SHAPES, headers=headers).status_code == status
    assert (file.read_text() == before) == (status != 200)


def test_a_server_without_cameras_imports_neither_ffmpeg_nor_mqtt(free_model):
    code = f"""
import sys, lookonce.cli
from lookonce_server.process.serve import Settings, create_app
create_app(Settings(models=[{str(free_model)!r}], device="cpu"))
print(sorted({{"av", "aiomqtt", "paho"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
