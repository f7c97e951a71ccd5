"""Publish the cameras' events, states and pictures to an MQTT broker."""

import asyncio
import json
import logging
import socket
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice, takewhile

import aiomqtt
import httpx
from typing_extensions import override

from lookonce_client.results import Event
from lookonce_models.errors import UnavailableError
from lookonce_server.cameras.settings import WatchedCamera
from lookonce_server.cameras.watcher import Watcher
from lookonce_server.events import home_assistant
from lookonce_server.events.log import EventLog
from lookonce_server.events.receiver import Receiver
from lookonce_server.events.settings import NotifySettings

AT_LEAST_ONCE = 1
MAX_IN_FLIGHT, MAX_PICTURE_TRIES = 100, 3
# The broker sends the will once it has heard nothing for one and a half times this.
SECONDS_BETWEEN_PINGS = 20
SECONDS_BETWEEN_CHECKS, SECONDS_FOR_GOODBYE = 1.0, 1.0

log = logging.getLogger("lookonce")


class Mqtt(Receiver):
    """Each connection begins with what is true now, and only then says `online`."""

    def __init__(
        self,
        name: str,
        notify: NotifySettings,
        events: EventLog,
        watchers: Callable[[], Sequence[Watcher]],
    ) -> None:
        super().__init__(name, notify, events)
        self._topic, self._all_watchers = notify.topic, watchers
        self._status = f"{notify.topic}/status"
        # What the broker holds of ours, by topic, as far as this connection knows.
        self._retained: dict[str, str] = {}
        self._entities: dict[str, str] = {}
        self._entities_made_of: dict[str, WatchedCamera] = {}
        self._picture_tries = 0

    @override
    def is_set_as(self, notify: NotifySettings) -> bool:
        return super().is_set_as(notify) and notify.topic == self._topic

    @override
    async def keep_sending(self) -> None:
        while True:
            try:
                async with self._client() as client:
                    await self._use(client)
            except aiomqtt.MqttError as error:
                await self.back_off(str(error))

    def _client(self) -> aiomqtt.Client:
        url = httpx.URL(self.settings.url)
        is_secure = url.scheme == "mqtts"
        client = aiomqtt.Client(
            url.host,
            url.port or (8883 if is_secure else 1883),
            username=url.username or None,
            password=url.password or None,
            tls_params=aiomqtt.TLSParameters() if is_secure else None,
            # The broker then ends our old connection at once, and not with a will after `online`.
            identifier=f"lookonce-{self._topic}",
            will=aiomqtt.Will(self._status, "offline", AT_LEAST_ONCE, retain=True),
            keepalive=SECONDS_BETWEEN_PINGS,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            # No queue of its own, which a disconnection would overtake.
            max_inflight_messages=0,
        )
        client.pending_calls_threshold = 2 * MAX_IN_FLIGHT
        return client

    async def _use(self, client: aiomqtt.Client) -> None:
        self._retained = {}
        jobs = self._find_old_entities(client), self._keep_publishing(client)
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            # A broker sends the will only if a connection breaks.
            last_words = {self._status: "offline"} | self._states(self._watchers, is_live=False)
            with suppress(aiomqtt.MqttError, TimeoutError):
                async with asyncio.timeout(SECONDS_FOR_GOODBYE):
                    await _publish(client, last_words.items(), retain=True)

    async def _find_old_entities(self, client: aiomqtt.Client) -> None:
        """Those of earlier runs. This also raises as soon as the connection is lost."""
        await client.subscribe(home_assistant.EVERY_ENTITY)
        async for message in client.messages:
            if message.retain and (
                camera := home_assistant.camera_of(self._topic, message.payload)
            ):
                for topic in (message.topic.value, self._state_topic(camera)):
                    self._retained.setdefault(topic, "unknown")

    async def _keep_publishing(self, client: aiomqtt.Client) -> None:
        while True:
            # No event tells of new settings, or of an object in a zone that gets another label.
            await self._retain_everything(client)
            self.note_success()
            due = time.monotonic() + SECONDS_BETWEEN_CHECKS
            while (seconds := due - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self.has_events.wait()
                if self.waiting:
                    await self._publish_events(client)

    async def _publish_events(self, client: aiomqtt.Client) -> None:
        """An alert follows its picture, so that what it sets off finds the picture there."""
        first, *others = islice(self.waiting, MAX_IN_FLIGHT)
        if first.picture:
            await self._publish_picture(client, first)
        events = [first, *takewhile(lambda event: not event.picture, others)]
        await _publish(client, [(self._topic_of(each), self.json_of(each)) for each in events])
        self.settle(events)
        self._picture_tries = 0
        cameras = {event.camera for event in events}
        watchers = [each for each in self._watchers if each.name in cameras]
        await self._retain(client, self._states(watchers))

    async def _publish_picture(self, client: aiomqtt.Client, alert: Event) -> None:
        """It is not retained: Home Assistant would date it anew each time it starts."""
        self._picture_tries += 1
        if self._picture_tries > MAX_PICTURE_TRIES:  # A broker hangs up on what is too large.
            log.warning("The MQTT broker does not take the picture of event %s", alert.id)
            return
        with suppress(UnavailableError):  # The store tells of its own faults.
            if jpeg := await self._events.picture(alert.id or 0):
                await _publish(client, [(f"{self._topic}/{alert.camera}/picture", jpeg)])

    async def _retain_everything(self, client: aiomqtt.Client) -> None:
        """In an order in which no entity meets a state that lacks its zone or line."""
        wanted = self._states(self._watchers) | self._current_entities() | {self._status: "online"}
        # An empty message deletes a retained one, and with it an entity.
        gone = {topic: "" for topic in self._retained if topic not in wanted}
        await self._retain(client, gone | wanted)
        for topic in gone:
            del self._retained[topic]

    async def _retain(self, client: aiomqtt.Client, messages: Mapping[str, str]) -> None:
        changed = [each for each in messages.items() if self._retained.get(each[0]) != each[1]]
        self._retained.update(changed)
        for start in range(0, len(changed), MAX_IN_FLIGHT):
            await _publish(client, changed[start : start + MAX_IN_FLIGHT], retain=True)

    @property
    def _watchers(self) -> list[Watcher]:
        return [each for each in self._all_watchers() if self.settings.has_camera(each.name)]

    def _current_entities(self) -> dict[str, str]:
        cameras = {each.name: each.settings for each in self._watchers}
        if cameras != self._entities_made_of:
            self._entities, self._entities_made_of = {}, cameras
            for name, camera in cameras.items():
                has_pictures = bool(camera.rules) and self.settings.has_type("alert")
                self._entities.update(
                    home_assistant.entities(self._topic, name, camera, has_pictures=has_pictures)
                )
        return self._entities

    def _states(self, watchers: Iterable[Watcher], *, is_live: bool = True) -> dict[str, str]:
        """One that will not be kept current shows its camera down, and its zones empty."""
        states = {}
        for each in watchers:
            is_up = is_live and each.is_up
            state = {
                "up": is_up,
                "slow": is_up and each.scene.pace.is_slow,
                "zones": {name: counts if is_up else {} for name, counts in each.zones.items()},
                "lines": each.lines,
                "totals": each.totals.model_dump(),
            }
            states[self._state_topic(each.name)] = json.dumps(state)
        return states

    def _state_topic(self, camera: str) -> str:
        return f"{self._topic}/{camera}/state"

    def _topic_of(self, event: Event) -> str:
        return "/".join(filter(None, (self._topic, event.camera, "events")))


async def _publish(
    client: aiomqtt.Client, messages: Iterable[tuple[str, str | bytes]], *, retain: bool = False
) -> None:
    """Send them in order without waiting, and then wait until the broker has them all."""
    await asyncio.gather(
        *(client.publish(topic, payload, AT_LEAST_ONCE, retain) for topic, payload in messages)
    )
