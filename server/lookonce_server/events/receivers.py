"""The tasks that deliver events to other systems."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lookonce_server.events.log import EventLog
from lookonce_server.events.settings import NotifySettings

if TYPE_CHECKING:
    from lookonce_server.cameras.watcher import Watcher


class Receivers:
    def __init__(self, events: EventLog, watchers: Callable[[], Sequence["Watcher"]]) -> None:
        self._events, self._watchers = events, watchers

    async def change(self, notify: NotifySettings) -> None:
        """Start those that are new or changed, and stop those that are gone."""

    async def stop(self) -> None:
        """Give the events that still wait a moment to go out."""
