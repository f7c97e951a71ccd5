import asyncio
import json
import subprocess
from contextlib import contextmanager

import httpx
import jinja2
from paho.mqtt import client as paho

from lookonce_client.results import Event
from lookonce_loadtest.servers import free_port
from lookonce_server.cameras import events, mqtt, webhook
from lookonce_server.cameras.settings import CameraSettings
from lookonce_server.cameras.watcher import Watcher
from tests.scripted import frame
from tests.support import eventually, program

EVERYWHERE = {"the 'shop' é": [[0, 0], [1, 0], [1, 1], [0, 1]]}


def publish(log, count):
    for number in range(count):
        log.publish("door", Event(time=number, type="appeared"))


def test_the_webhook_retries_a_few_times_in_order(http_camera, monkeypatch):
    monkeypatch.setattr(webhook, "SECONDS_BEFORE_TRIES", (0, 0, 0))
    http_camera.statuses += [503, 200, 400, 500, 429, 500]
    log = events.EventLog()

    async def deliver():
        receiver = log.subscribe("webhook")
        publish(log, 4)
        task = asyncio.create_task(webhook.deliver(http_camera.url, receiver))
        await receiver.waiting.join()
        task.cancel()

    asyncio.run(deliver())
    assert [each["time"] for each in http_camera.posted] == [0, 0, 1, 2, 2, 2, 3]
    assert log.undelivered == {("door", "webhook"): 2}


def test_a_receiver_that_reads_nothing_loses_only_its_own_oldest_events():
    log = events.EventLog()
    slow = log.subscribe("sse")
    publish(log, events.MAX_KEPT + 5)
    assert (slow.waiting.get_nowait().time, log.undelivered) == (5, {("door", "sse"): 5})


@contextmanager
def broker(port, folder):
    """Mosquitto, and the last message on each of its topics."""
    (folder / "mosquitto.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    client, messages = paho.Client(paho.CallbackAPIVersion.VERSION2), {}
    client.on_connect = lambda *_: client.subscribe("#")
    client.on_message = lambda _, __, message: messages.update({message.topic: message.payload})
    client.reconnect_delay_set(0.05, 0.05)
    with subprocess.Popen([program("mosquitto"), "-c", folder / "mosquitto.conf"]) as process:
        client.connect_async("127.0.0.1", port)
        client.loop_start()
        try:
            eventually(client.is_connected)
            yield messages
        finally:
            client.disconnect()
            client.loop_stop()
            process.terminate()


def test_mqtt_tells_of_a_label_that_changes_in_a_zone(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "SECONDS_BETWEEN_CHECKS", 0.05)
    port, log = free_port(), events.EventLog()
    watcher = Watcher("door", CameraSettings(url="0", zones=EVERYWHERE), None, log)
    publisher = mqtt.Publisher(f"mqtt://127.0.0.1:{port}", "a", log.subscribe("mqtt"), [watcher])

    async def watch(messages):
        task = asyncio.create_task(publisher.run())
        for class_id, counts in enumerate([b'{"x": 1}', b'{"y": 1}']):
            for _ in range(2 + class_id):
                watcher.scene.observe(frame((class_id, 500, 800, 0.9)), 0)
            await asyncio.to_thread(
                eventually, lambda counts=counts: counts in messages.get("a/door/state", b"")
            )
        task.cancel()

    with broker(port, tmp_path) as messages:
        asyncio.run(watch(messages))


def test_mqtt_and_home_assistant_beside_a_webhook_that_hangs(
    serve, http_camera, free_model, jpeg, tmp_path
):
    port, receiver = free_port(), type(http_camera)(jpeg)
    receiver.running.clear()
    door = {
        "url": f"{http_camera.url}/snapshot",
        "zones": EVERYWHERE,
        "lines": {"gate": [[0, 0], [1, 1]]},
    }
    notify = {"mqtt": f"mqtt://me:p%23ss@127.0.0.1:{port}", "webhook": receiver.url}
    try:
        with broker(port, tmp_path) as messages:
            server = serve(model=str(free_model), cameras={"door": door}, notify=notify)
            eventually(lambda: b"dog" in messages.get("lookonce/door/state", b""))
            eventually(
                lambda: httpx.get(f"{server.url}/cameras").json()["cameras"][0]["frames"] > 10
            )
            assert [each["type"] for each in receiver.posted[:1]] == ["camera_up"]
            assert json.loads(messages["lookonce/door/events"])["type"] == "entered"

        with broker(port, tmp_path) as messages:  # A new one, which has kept nothing.
            eventually(lambda: messages.get("lookonce/status") == b"online")
            entities = [
                json.loads(each) for topic, each in messages.items() if topic.endswith("/config")
            ]
            shown = {
                each["name"]: jinja2.Template(each["value_template"]).render(
                    value_json=json.loads(messages[each["state_topic"]])
                )
                for each in entities
            }
            assert shown == {
                "Connection": "ON",
                "the 'shop' é": "3",
                "gate in": "0",
                "gate out": "0",
            }
            server.process.terminate()
            eventually(lambda: messages["lookonce/status"] == b"offline")
    finally:
        receiver.close()
