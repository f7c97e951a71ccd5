"""Publish events and counts to an MQTT broker."""

import asyncio
import json
import logging
from collections.abc import Sequence
from contextlib import suppress

import aiomqtt
import httpx

from lookonce_client.results import Event
from lookonce_server.cameras import home_assistant
from lookonce_server.cameras.events import Receiver
from lookonce_server.cameras.watcher import Watcher

FIRST_WAIT, LONGEST_WAIT = 1.0, 15.0
MOST_TRIES = 3
AT_LEAST_ONCE = 1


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

    async def run(self) -> None:
        wait = FIRST_WAIT
        while True:
            try:
                async with self._client() as client, asyncio.TaskGroup() as tasks:
                    wait = FIRST_WAIT
                    tasks.create_task(self._publish_all(client))
                    # Nothing is subscribed to. This only raises as soon as the connection is lost.
                    await anext(client.messages)
            except* aiomqtt.MqttError as errors:
                if wait == FIRST_WAIT:
                    log.warning(
                        "The MQTT broker cannot be used, and will be tried again: %s",
                        errors.exceptions[0],
                    )
            await asyncio.sleep(wait)
            wait = min(2 * wait, LONGEST_WAIT)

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
            for topic, entity in home_assistant.entities(
                self._topic, watcher.name, watcher.settings
            ):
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
        if self._tries > MOST_TRIES:
            self._receiver.give_up(event)
        else:
            topic = f"{self._topic}/{event.camera}/events"
            await client.publish(topic, event.model_dump_json(), AT_LEAST_ONCE)
        self._unsent = None
        if event.type not in ("appeared", "left"):
            await self._publish_state(client, self._watchers[event.camera or ""])
        self._receiver.waiting.task_done()

    async def _publish_state(self, client: aiomqtt.Client, watcher: Watcher) -> None:
        state = {"up": watcher.is_up, "zones": watcher.scene.zones, "lines": watcher.scene.lines}
        await client.publish(f"{self._topic}/{watcher.name}/state", json.dumps(state), retain=True)

    async def _publish_status(self, client: aiomqtt.Client, status: str) -> None:
        await client.publish(f"{self._topic}/status", status, retain=True, timeout=1)
