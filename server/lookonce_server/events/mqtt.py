"""Publish events and counts to an MQTT broker, in a form that Home Assistant discovers."""

import asyncio
import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import aiomqtt
import httpx

from lookonce_client.results import Event
from lookonce_server.cameras.events import Receiver
from lookonce_server.cameras.settings import CameraSettings
from lookonce_server.cameras.watcher import Watcher

FIRST_WAIT, MAX_WAIT = 1.0, 15.0
MAX_TRIES = 3
AT_LEAST_ONCE = 1
SECONDS_BETWEEN_CHECKS = 1.0

log = logging.getLogger("lookonce")


class Publisher:
    """Events wait while the broker is away. Each connection begins with every camera's state."""

    def __init__(
        self, url: str, topic: str, receiver: Receiver, watchers: Sequence[Watcher]
    ) -> None:
        self._url, self._topic, self._receiver = httpx.URL(url), topic, receiver
        self._watchers = {watcher.name: watcher for watcher in watchers}
        self._unsent: Event | None = None
        self._tries = 0
        self._sent_states: dict[str, str] = {}

    async def run(self) -> None:
        wait = FIRST_WAIT
        while True:
            try:
                async with self._client() as client, asyncio.TaskGroup() as tasks:
                    wait = FIRST_WAIT
                    tasks.create_task(self._publish_all(client))
                    tasks.create_task(self._publish_quiet_changes(client))
                    # Nothing is subscribed to. This only raises as soon as the connection is lost.
                    await anext(client.messages)
            except* aiomqtt.MqttError as errors:
                if wait == FIRST_WAIT:
                    log.warning(
                        "The MQTT broker cannot be used, and will be tried again: %s",
                        errors.exceptions[0],
                    )
            await asyncio.sleep(wait)
            wait = min(2 * wait, MAX_WAIT)

    def _client(self) -> aiomqtt.Client:
        url, is_secure = self._url, self._url.scheme == "mqtts"
        return aiomqtt.Client(
            url.host,
            url.port or (8883 if is_secure else 1883),
            username=url.username or None,
            password=url.password or None,
            tls_params=aiomqtt.TLSParameters() if is_secure else None,
            will=aiomqtt.Will(f"{self._topic}/status", "offline", AT_LEAST_ONCE, retain=True),
        )

    async def _publish_all(self, client: aiomqtt.Client) -> None:
        for watcher in self._watchers.values():
            for topic, entity in _entities(self._topic, watcher.name, watcher.settings):
                await client.publish(topic, json.dumps(entity), AT_LEAST_ONCE, retain=True)
            await self._publish_state(client, watcher)
        await self._publish_status(client, "online")
        try:
            while True:
                await self._publish_next(client)
        except asyncio.CancelledError:  # A broker sends the will only if a connection breaks.
            with suppress(aiomqtt.MqttError):
                await self._publish_status(client, "offline")
            raise

    async def _publish_next(self, client: aiomqtt.Client) -> None:
        if self._unsent is None:
            self._unsent, self._tries = await self._receiver.waiting.get(), 0
        event, self._tries = self._unsent, self._tries + 1
        if self._tries > MAX_TRIES:
            self._receiver.give_up(event)
        else:
            topic = f"{self._topic}/{event.camera}/events"
            await client.publish(topic, event.model_dump_json(), AT_LEAST_ONCE)
        self._unsent = None
        if event.type not in ("appeared", "left"):
            await self._publish_state(client, self._watchers[event.camera or ""])
        self._receiver.waiting.task_done()

    async def _publish_quiet_changes(self, client: aiomqtt.Client) -> None:
        """An object in a zone may get another label, of which no event tells."""
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_CHECKS)
            for name, watcher in self._watchers.items():
                if _state_of(watcher) != self._sent_states.get(name):
                    await self._publish_state(client, watcher)

    async def _publish_state(self, client: aiomqtt.Client, watcher: Watcher) -> None:
        state = self._sent_states[watcher.name] = _state_of(watcher)
        await client.publish(f"{self._topic}/{watcher.name}/state", state, retain=True)

    async def _publish_status(self, client: aiomqtt.Client, status: str) -> None:
        await client.publish(f"{self._topic}/status", status, retain=True, timeout=1)


def _state_of(watcher: Watcher) -> str:
    scene = watcher.scene
    state = {"up": watcher.is_up, "slow": scene.pace.is_slow, "zones": scene.zones}
    return json.dumps(state | {"lines": scene.lines, "totals": scene.totals.model_dump()})


def _entities(
    topic: str, camera: str, settings: CameraSettings
) -> Iterator[tuple[str, dict[str, object]]]:
    """The topic and payload of each of a camera's entities, for Home Assistant's discovery."""
    state, device = f"{topic}/{camera}/state", f"{topic}_{_slug(camera)}"
    server_is_up = {"topic": f"{topic}/status"}
    camera_is_up = {
        "topic": state,
        "value_template": "{{ 'online' if value_json.up else 'offline' }}",
    }

    def entity(
        kind: str, key: str, name: str, value: str, **more: object
    ) -> tuple[str, dict[str, object]]:
        return f"homeassistant/{kind}/{device}/{key}/config", {
            "name": name,
            "unique_id": f"{device}_{key}",
            "state_topic": state,
            "value_template": "{{ " + value + " }}",
            "availability": [server_is_up],
            "device": {"identifiers": [device], "name": camera, "manufacturer": "lookonce"},
            **more,
        }

    yield entity(
        "binary_sensor",
        "up",
        "Connection",
        "'ON' if value_json.up else 'OFF'",
        device_class="connectivity",
    )
    only_while_up = {"availability": [server_is_up, camera_is_up], "availability_mode": "all"}
    for zone in settings.zones:
        key, value = f"zone_{_slug(zone)}", f"value_json.zones[{_quoted(zone)}].values() | sum"
        yield entity("sensor", key, zone, value, state_class="measurement", **only_while_up)
    for line in settings.lines:
        for way in ("in", "out"):
            value = f"value_json.lines[{_quoted(line)}]['{way}']"
            yield entity(
                "sensor",
                f"line_{_slug(line)}_{way}",
                f"{line} {way}",
                value,
                state_class="total_increasing",
            )


def _slug(name: str) -> str:
    """Ids may hold only ASCII letters, digits, `_` and `-`. Different names keep different ids."""
    return re.sub("[^A-Za-z0-9_]", lambda found: f"-{ord(found[0]):x}-", name)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
