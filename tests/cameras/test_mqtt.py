import json
from contextlib import asynccontextmanager, closing

import jinja2
import pytest

from lookonce_loadtest.benchmarks import receivers as benchmark
from lookonce_loadtest.servers import free_port
from lookonce_server.cameras.watcher import Watcher
from lookonce_server.events import mqtt, receiver
from lookonce_server.settings import Settings
from tests.cameras.receiving import (
    Link,
    broker,
    in_a_loop,
    notify,
    numbers_of,
    publish,
    retained,
    subscriber,
    until,
)
from tests.scripted import frame
from tests.support import program

EVERYWHERE = {"the 'shop' é": [[0, 0], [1, 0], [1, 1], [0, 1]]}
GATE = {"gate": [[0, 0], [1, 1]]}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(receiver, "FIRST_WAIT", 0.01)
    monkeypatch.setattr(receiver, "MAX_WAIT", 0.05)
    monkeypatch.setattr(mqtt, "SECONDS_BETWEEN_CHECKS", 0.05)


@pytest.fixture
def port():
    with broker(port := free_port(), "max_packet_size 100000"):
        yield port


@pytest.fixture
def heard(port):
    with subscriber(port) as heard:
        yield heard


@asynccontextmanager
async def publishing(folder, port, topic="lookonce", **only):
    """Gives the log, and a function that sets the cameras."""
    watchers = []

    def watch(alerts=(), **cameras):
        given = {name: {"url": "0", **camera} for name, camera in cameras.items()}
        every = Settings(cameras=given, alerts=dict(alerts)).all_cameras
        watchers[:] = [Watcher(name, each, None, log) for name, each in every.items()]
        return watchers

    async with benchmark.open_log(folder, lambda: watchers) as (log, receivers):
        await receivers.change(notify(mqtt={"url": f"mqtt://127.0.0.1:{port}"} | only, topic=topic))
        yield log, watch


def entities(messages):
    found = [json.loads(each) for topic, each in messages.items() if topic.endswith("/config")]
    return {f"{each['device']['name']}: {each['name']}": each for each in found}


def shown(messages):
    return {
        name: jinja2.Template(each["value_template"]).render(
            value_json=json.loads(messages[each["state_topic"]])
        )
        for name, each in entities(messages).items()
    }


@in_a_loop
async def test_a_link_that_keeps_breaking_loses_nothing_and_keeps_the_order(tmp_path, port, heard):
    with closing(Link()) as link:
        async with publishing(tmp_path, link.port) as (log, _):
            publish(log, range(1500))
        link.target = port
        async with publishing(tmp_path, link.port) as (log, _):
            publish(log, range(1500, 2000))
            for count in (1, 400, 900):
                await until(lambda count=count: len(heard) > count)
                link.cut(link.near, link.far)
            await until(lambda: b":1999" in heard.last.get("lookonce/door/events", b""))
    assert list(dict.fromkeys(numbers_of(heard.events()))) == list(range(2000))


@in_a_loop
async def test_the_will_of_a_lost_link_never_follows_the_new_online(tmp_path, port, heard):
    with closing(Link(port)) as link:
        async with publishing(tmp_path, link.port) as (log, _):
            await until(lambda: heard.on("lookonce/status"))
            old = [link.far.pop()]
            link.cut(link.near)
            await until(lambda: heard.on("lookonce/status").count(b"online") == 2)
            link.cut(old)  # Only now would the broker notice.
            publish(log, [0])
            await until(lambda: heard.events() and b"offline" in heard.on("lookonce/status"))
            assert retained(port)["lookonce/status"] == b"online"


@in_a_loop
async def test_a_broker_that_was_killed_is_given_everything_again(tmp_path):
    async with publishing(tmp_path, port := free_port()) as (_, watch):
        watch(door={"lines": GATE})
        for _ in range(2):
            with broker(port) as process:
                await until(lambda: retained(port).get("lookonce/status") == b"online")
                assert len(entities(retained(port))) == 3
                process.kill()


@in_a_loop
async def test_the_state_follows_a_label_and_is_empty_after_a_stop(tmp_path, port, heard):
    async with publishing(tmp_path, port) as (_, watch):
        [door] = watch(door={"zones": EVERYWHERE, "lines": GATE})
        door.frame = "a frame"
        for class_id, counts in enumerate([b'{"x": 1}', b'{"y": 1}']):
            for _ in range(2 + class_id):
                door.scene.observe(frame((class_id, 500, 800, 0.9)), 0)
            await until(lambda counts=counts: counts in heard.last.get("lookonce/door/state", b""))
        await until(lambda: "lookonce/status" in heard.last)
        live = shown(heard.last)
    lines = {"door: gate in": "0", "door: gate out": "0"}
    assert live == {"door: Connection": "ON", "door: the 'shop' é": "1", **lines}
    left = retained(port)
    assert shown(left) == {"door: Connection": "OFF", "door: the 'shop' é": "0", **lines}
    assert left["lookonce/status"] == b"offline"


@in_a_loop
async def test_discovery_follows_changes_and_leaves_other_servers_alone(tmp_path, port, heard):
    async def expect(*names):
        await until(lambda: entities(heard.last).keys() == {"shed: Connection", *names})

    async with publishing(tmp_path / "b", port, "lookonce_b") as (_, watch_other):
        watch_other(shed={})
        async with publishing(tmp_path, port) as (_, watch):
            watch(door={"zones": EVERYWHERE}, yard={})
            await expect("door: Connection", "door: the 'shop' é", "yard: Connection")
            watch({"night": {"camera": "yard"}}, door={}, yard={})
            await expect("door: Connection", "yard: Connection", "yard: Alert")
        async with publishing(tmp_path, port, cameras="door") as (_, watch):
            watch(door={}, yard={})
            await expect("door: Connection")
            await until(lambda: "lookonce/yard/state" not in heard.last)
        assert heard.on("lookonce_b/status") == [b"online"]


@in_a_loop
async def test_a_picture_comes_before_its_alert_and_never_holds_it_up(
    tmp_path, port, heard, caplog
):
    async with publishing(tmp_path, port) as (log, watch):
        watch({"night": {"camera": "door"}}, door={})
        publish(log, [0])
        publish(log, [1], kind="alert", picture=bytes(200_000))
        publish(log, [2], kind="alert", picture=b"a picture")
        publish(log, [3], camera=None, kind="store_failed")
        await until(lambda: heard.events("lookonce/events"))
    topic = entities(heard.last)["door: Alert"]["image_topic"]
    told = [
        payload if each == topic else json.loads(payload)["track_id"]
        for each, payload in heard
        if each.endswith(("/picture", "/events"))
    ]
    assert told == [0, 1, b"a picture", 2, 3]
    assert topic not in retained(port)
    assert "does not take the picture" in caplog.text


def test_the_benchmark_runs(monkeypatch, capsys):
    program("mosquitto")
    monkeypatch.setattr(benchmark, "EVENTS", 50)
    benchmark.measure_mqtt()
    assert "| MQTT |" in capsys.readouterr().out
