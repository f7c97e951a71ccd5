"""All of a server's cameras, and the tasks that watch them and deliver their events."""

import asyncio
from contextlib import suppress

from lookonce_models.errors import LookonceError, OptionError, UnknownCameraError
from lookonce_server.cameras import mqtt, webhook
from lookonce_server.cameras.events import EventLog, Receiver
from lookonce_server.cameras.finders import Finder, LocalFinder, RemoteFinder
from lookonce_server.cameras.settings import CameraSettings
from lookonce_server.cameras.turns import Turns
from lookonce_server.cameras.watcher import Watcher
from lookonce_server.inference.registry import ModelRegistry
from lookonce_server.settings import Settings

SECONDS_TO_FLUSH = 2.0


class Cameras:
    def __init__(self, settings: Settings, registry: ModelRegistry) -> None:
        self._notify, self._registry, self.events = settings.notify, registry, EventLog()
        self._turns: dict[str, Turns] = {}
        self.watchers = [
            Watcher(name, camera, self._finder_for(name, camera), self.events)
            for name, camera in settings.all_cameras.items()
        ]
        # Set once the server stops, to end the replies that would never end by themselves.
        self.is_stopping = False
        self._watching: list[asyncio.Task[None]] = []
        self._delivering: dict[Receiver, asyncio.Task[None]] = {}

    def find(self, name: str) -> Watcher:
        for watcher in self.watchers:
            if watcher.name == name:
                return watcher
        raise UnknownCameraError(f"no camera {name[:50]!r}")

    def start(self) -> None:
        notify, count = self._notify, len(self.watchers)
        if notify.webhook and count:
            receiver = self.events.subscribe("webhook")
            self._delivering[receiver] = asyncio.create_task(
                webhook.deliver(notify.webhook, receiver)
            )
        if notify.mqtt and count:
            receiver = self.events.subscribe("mqtt")
            publisher = mqtt.Publisher(notify.mqtt, notify.topic, receiver, self.watchers)
            self._delivering[receiver] = asyncio.create_task(publisher.run())
        self._watching = [
            asyncio.create_task(each.run(index / count)) for index, each in enumerate(self.watchers)
        ]

    async def stop(self) -> None:
        """Give the events that still wait a moment to go out."""
        for task in self._watching:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS_TO_FLUSH):
                for receiver in self._delivering:
                    await receiver.waiting.join()
        for task in self._delivering.values():
            task.cancel()
        await asyncio.gather(*self._watching, *self._delivering.values(), return_exceptions=True)

    def _finder_for(self, name: str, camera: CameraSettings) -> Finder:
        if camera.server:
            return RemoteFinder(camera, camera.server)
        try:
            return LocalFinder(camera, self._registry, self._turns_at(camera.model))
        except LookonceError as error:
            raise OptionError(f"camera {name}: {error}") from None

    def _turns_at(self, model: str) -> Turns:
        """A model takes enough frames to keep it busy: those that run, and as many to decode."""
        pipeline = self._registry.find(model).pipeline
        backend = pipeline.backend
        running = backend.concurrency * (1 if backend.shares_cores else backend.max_batch)
        return self._turns.setdefault(pipeline.card.name, Turns(2 * running))
