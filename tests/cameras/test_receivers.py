"""What all receivers share, and all of them behind a real server."""

import json
import re
import signal
import subprocess
import sys
from contextlib import closing, suppress

import httpx
import pytest
import yaml

from lookonce_loadtest.benchmarks.receivers import open_log
from lookonce_loadtest.servers import free_port
from lookonce_models.errors import OptionError
from lookonce_server.process.configuration import read_settings
from tests.cameras.receiving import (
    Hook,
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
from tests.support import ROOT, eventually, metric, program


@in_a_loop
async def test_each_receiver_has_its_filter_and_a_cursor_that_passes_the_rest(tmp_path):
    with Hook() as phone, Hook() as app:
        async with open_log(tmp_path) as (log, receivers):
            hooks = {"phone": {"url": phone.url, "types": "alert"}}
            hooks["app"] = {"url": app.url, "cameras": ["yard"]}
            await receivers.change(notify(webhooks=hooks, public_url="https://a.example/vision/"))
            last_id = log.last_id + 5
            publish(log, [0], "yard")
            publish(log, [1], "door", "alert")
            publish(log, [2], None, "store_failed")
            publish(log, [3, 4], "door")
            await until(lambda: all(log.cursor(each.name) == last_id for each in receivers))
    assert (numbers_of(phone.accepted), numbers_of(app.accepted)) == ([1], [0, 2])
    link = f"https://a.example/vision/events/{last_id - 3}/picture.jpg"
    assert phone.accepted[0]["picture"] == link


@in_a_loop
async def test_a_change_keeps_a_backlog_and_forgets_a_receiver_that_is_gone(tmp_path):
    with Hook(lambda request: 404 if request.path == "/typo" else 204) as hook, Hook() as steady:
        async with open_log(tmp_path) as (log, receivers):

            async def change(url):
                await receivers.change(notify(webhook=url, webhooks={"steady": steady.url}))
                return {each.name: each for each in receivers}

            before = await change(f"{hook.url}/typo")
            publish(log, [0, 1])
            await until(lambda: before["webhook"].fault and before["webhook"].lag > 0)
            after = await change(hook.url)
            await until(lambda: len(hook.accepted) == 2 and after["webhook"].lag == 0)
            assert after["webhooks.steady"] is before["webhooks.steady"]
            await change(None)
            publish(log, [2])
            await log.save()
            await change(hook.url)
            publish(log, [3])
            await until(lambda: len(hook.accepted) > 2)
    assert numbers_of(hook.accepted) == [0, 1, 3]
    assert numbers_of(steady.accepted) == [0, 1, 2, 3]


@in_a_loop
async def test_a_store_that_is_damaged_from_the_start_is_told_of(tmp_path):
    (tmp_path / "events.sqlite3").write_text("not a database" * 100)
    with Hook() as hook:
        async with open_log(tmp_path) as (_, receivers):
            await receivers.change(notify(webhook=hook.url))
            await until(lambda: hook.accepted)
    assert [each["type"] for each in hook.accepted] == ["store_failed"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("webhook:\n    url: http://a\n    cameras: [dor]", "5: cameras: no camera 'dor'"),
        ("webhooks:\n    a-b.c: {url: 'http://a', cameras: dor}", "4: cameras: no camera 'dor'"),
        ("mqtt:\n    url: mqtt://a\n    types: [alerts]", "5: types: .*'alert'"),
        ("webhooks:\n    phone:", "4: phone: it is empty; give it a url"),
        ("webhook: {types: [alert]}", "3: webhook: it needs a url"),
        ("public_url: http://a/?api_key=b", "3: public_url: .*no login"),
        ("public_url: http://me:b@a", "3: public_url: .*no login"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(f"cameras: {{door: '0'}}\nnotify:\n  {text}")
    with pytest.raises(OptionError, match=cause):
        read_settings({}, tmp_path / "a.yaml")


def test_a_server_without_mqtt_does_not_import_it():
    code = "import sys, lookonce_server.app, lookonce_server.events.webhook; print(*sys.modules)"
    assert "aiomqtt" not in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.fixture
def yard(http_camera, free_model):
    zones = {"drive": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    return {
        "model": str(free_model),
        "cameras": {"yard": {"url": f"{http_camera.url}/snapshot", "zones": zones}},
        "alerts": {"night": {"camera": "yard", "zone": "drive", "classes": ["dog"]}},
    }


def test_outages_and_kills_lose_nothing(serve, yard, tmp_path):
    def start():
        server = serve("--data-dir", tmp_path, notify=receivers, api_key="hunter2", **yard)
        key = {"Authorization": "Bearer hunter2"}
        return server, httpx.Client(base_url=server.url, headers=key)

    def history():
        return http.get("/events/history").json()["events"][::-1]

    def alerts(events):
        return [each for each in events if each["type"] == "alert"]

    with (
        broker(port := free_port()),
        subscriber(port) as heard,
        closing(Link()) as link,
        Hook(lambda _: 502) as hook,
        Hook(lambda _: 422) as fussy,
    ):
        receivers = {"webhook": hook.url, "mqtt": f"mqtt://me:p%23ss@127.0.0.1:{link.port}"}
        receivers["webhooks"] = {"fussy": {"url": fussy.url, "types": ["alert"]}}
        server, http = start()
        with http:
            eventually(lambda: metric(http, "camera_undelivered_events_total", camera="yard") == 1)
            for name in ("webhook", "mqtt"):
                assert metric(http, "receiver_lag_seconds", receiver=name) > 0
            assert "receiver_lag" not in httpx.get(f"{server.url}/metrics").text
            link.target = port
            eventually(lambda: b"dog" in heard.last.get("lookonce/yard/state", b""))
            eventually(lambda: heard.last.get("lookonce/status") == b"online")
        server.signal_all(signal.SIGKILL)
        eventually(lambda: retained(port)["lookonce/status"] == b"offline")

        hook.answer = lambda _: 204
        server, http = start()
        with http:
            eventually(lambda: len(alerts(hook.accepted)) == 2)
            eventually(lambda: metric(http, "receiver_lag_seconds") == 0)
            stored, picture = history(), http.get(alerts(hook.accepted)[1]["picture"]).content
        server.process.terminate()
        server.process.wait(30)
        eventually(lambda: heard.last["lookonce/status"] == b"offline")
        state = json.loads(retained(port)["lookonce/yard/state"])

    by_mqtt = {each["id"]: each for each in heard.events("lookonce/yard/events")}
    assert list(by_mqtt.values()) == hook.accepted
    assert [each["id"] for each in stored] == list(by_mqtt)[: len(stored)]
    kinds = [each["type"] for each in hook.accepted]
    assert (kinds.count("entered"), kinds.count("exited"), kinds[-1]) == (6, 6, "camera_down")
    assert (state["up"], state["zones"]) == (False, {"drive": {}})
    assert heard.last["lookonce/yard/picture"] == picture
    causes = [each["detail"] for each in hook.accepted if each["type"] == "camera_down"]
    assert causes == ["the server stopped suddenly", "the server stopped"]


def test_the_docs_example_reaches_ntfy(serve, yard, tmp_path):
    page, address = (ROOT / "docs/receivers.md").read_text(), f"127.0.0.1:{free_port()}"
    [example] = [each for each in re.findall("```yaml\n(.*?)```", page, re.S) if "ntfy" in each]
    example = example.replace("https://ntfy.sh/${NTFY_TOPIC}", f"http://{address}/mine")

    def messages():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/mine/json?poll=1").text.splitlines()

    with subprocess.Popen([program("ntfy"), "serve", "--listen-http", address]) as ntfy:
        try:
            serve(notify=yaml.safe_load(example)["notify"], **yard)
            [message] = map(json.loads, eventually(messages))
        finally:
            ntfy.terminate()
    assert message["title"] == "night: dog at yard"
    assert re.fullmatch(r"https://vision.example/events/\d+/picture.jpg", message["message"])
