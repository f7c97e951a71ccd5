"""All of a server's cameras, kept in step with its settings."""

import asyncio
from typing import TYPE_CHECKING

from lookonce_models.errors import LookonceError, OptionError, UnknownCameraError
from lookonce_server.cameras.settings import CameraSettings
from lookonce_server.cameras.turns import Turns
from lookonce_server.events.log import EventLog
from lookonce_server.events.receivers import Receivers
from lookonce_server.inference.registry import ModelRegistry
from lookonce_server.settings import Settings

if TYPE_CHECKING:  # They bring FFmpeg, which a server without cameras does without.
    from lookonce_server.cameras.finders import Finder
    from lookonce_server.cameras.watcher import Watcher


class Cameras:
    def __init__(self, settings: Settings, registry: ModelRegistry) -> None:
        self.settings, self._registry, self.events = settings, registry, EventLog(settings)
        self._turns: dict[str, Turns] = {}
        self._watchers: dict[str, Watcher] = {}
        self._adopt(settings, self.new_finders(settings))
        self.receivers = Receivers(self.events, lambda: self.watchers)
        # Set once the server stops, to end the replies that would never end by themselves.
        self.is_stopping = False
        self._watching: dict[str, asyncio.Task[None]] = {}
        self._saving: asyncio.Task[None] | None = None
        if self._watchers:
            self.events.open()

    @property
    def watchers(self) -> list["Watcher"]:
        return list(self._watchers.values())

    def find(self, name: str) -> "Watcher":
        if name not in self._watchers:
            raise UnknownCameraError(f"no camera {name[:50]!r}")
        return self._watchers[name]

    def new_finders(self, settings: Settings) -> dict[str, "Finder"]:
        """For the cameras that differ from today's. Raises if one lacks its model or a class."""
        finders = {}
        for name, camera in settings.all_cameras.items():
            if name in self._watchers and self._watchers[name].settings == camera:
                continue
            try:
                finders[name] = self._finder_for(camera)
            except LookonceError as error:
                raise OptionError(f"camera {name}: {error}") from None
        return finders

    async def start(self) -> None:
        """Start all that is not running yet."""
        if self.is_stopping or not self.events.is_open:
            return
        await self.receivers.change(self.settings.notify)
        self._saving = self._saving or asyncio.create_task(self.events.keep_saving())
        for index, (name, watcher) in enumerate(self._watchers.items()):
            if name not in self._watching:
                self._watching[name] = asyncio.create_task(watcher.run(index / len(self._watchers)))

    async def change(self, settings: Settings) -> None:
        """Follow new settings, or raise and change nothing. Only a new source ends its tracks."""
        finders, cameras = self.new_finders(settings), settings.all_cameras
        if cameras and not self.events.is_open:
            if self.settings.workers != 1:
                raise OptionError("a server with cameras is one process; restart it to watch them")
            self.events.open()
        ended = [
            name
            for name, watcher in self._watchers.items()
            if name not in cameras or not watcher.settings.has_source_of(cameras[name])
        ]
        await self._stop_watching(ended, "its settings were changed")
        self._watchers = {name: each for name, each in self._watchers.items() if name not in ended}
        self._adopt(settings, finders)
        await self.start()

    async def stop_watching(self) -> None:
        """End every track, and wait until that is saved and told."""
        await self._stop_watching(list(self._watching), "the server stopped")
        if self.events.is_open:
            await self.events.save()
        self.is_stopping = True

    async def stop(self) -> None:
        await self.stop_watching()
        await self.receivers.stop()
        if self._saving:
            self._saving.cancel()
        await self.events.close()

    async def _stop_watching(self, names: list[str], reason: str) -> None:
        """A worker that replaces another has started none when it first reads the file."""
        tasks = {
            self._watchers[name]: self._watching.pop(name)
            for name in names
            if name in self._watching
        }
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for watcher in tasks:
            watcher.stop(reason)

    def _adopt(self, settings: Settings, finders: dict[str, "Finder"]) -> None:
        cameras = settings.all_cameras
        for name, finder in finders.items():
            from lookonce_server.cameras.watcher import Watcher

            if name in self._watchers:
                self._watchers[name].change(cameras[name], finder)
            else:
                self._watchers[name] = Watcher(name, cameras[name], finder, self.events)
        self._watchers = {name: self._watchers[name] for name in cameras}
        self.settings = self.events.settings = settings

    def _finder_for(self, camera: CameraSettings) -> "Finder":
        from lookonce_server.cameras.finders import LocalFinder, RemoteFinder

        if camera.server:
            return RemoteFinder(camera, camera.server)
        return LocalFinder(camera, self._registry, self._turns_at(camera.model))

    def _turns_at(self, model: str) -> Turns:
        """A model takes enough frames to keep it busy: those that run, and as many to decode."""
        pipeline = self._registry.find(model).pipeline
        backend = pipeline.backend
        running = backend.concurrency * (1 if backend.shares_cores else backend.max_batch)
        return self._turns.setdefault(pipeline.card.name, Turns(2 * running))
