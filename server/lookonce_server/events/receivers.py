"""Keep a task running for each receiver that the settings name."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from lookonce_server.events.log import EventLog
from lookonce_server.events.receiver import Receiver
from lookonce_server.events.settings import NotifySettings

if TYPE_CHECKING:
    from lookonce_server.cameras.watcher import Watcher

SECONDS_TO_CATCH_UP, SECONDS_TO_END = 2.0, 2.0
SECONDS_BETWEEN_CHECKS = 0.02


class Receivers:
    def __init__(self, events: EventLog, watchers: Callable[[], Sequence["Watcher"]]) -> None:
        self._events, self._watchers = events, watchers
        self._tasks: dict[Receiver, asyncio.Task[None]] = {}

    def __iter__(self) -> Iterator[Receiver]:
        return iter(list(self._tasks))

    async def change(self, notify: NotifySettings) -> None:
        """Start those that are new or changed, and stop those that are gone."""
        names = notify.receivers.keys()
        for name in names:  # Before any wait, in which an event could be told.
            self._events.cursor(name)
        before = {each.name: each for each in self}
        await asyncio.gather(*(self._end(each) for each in self if not each.is_set_as(notify)))
        self._events.forget_cursors(but=names)
        for name in names - {each.name for each in self}:
            receiver = self._new(name, notify)
            if name in before:
                receiver.passed_over = before[name].passed_over
            self._tasks[receiver] = asyncio.create_task(receiver.run())

    async def stop(self) -> None:
        """Give the events that still wait a moment to go out. The rest go after the next start."""
        for _ in range(round(SECONDS_TO_CATCH_UP / SECONDS_BETWEEN_CHECKS)):
            if any(each.is_behind and not each.fault for each in self):
                await asyncio.sleep(SECONDS_BETWEEN_CHECKS)
        await asyncio.gather(*map(self._end, self))

    def _new(self, name: str, notify: NotifySettings) -> Receiver:
        """Only a server that has a kind of receiver imports its library."""
        if name == "mqtt":
            from lookonce_server.events.mqtt import Mqtt

            return Mqtt(name, notify, self._events, self._watchers)
        from lookonce_server.events.webhook import Webhook

        return Webhook(name, notify, self._events)

    async def _end(self, receiver: Receiver) -> None:
        task = self._tasks[receiver]
        while task.cancel():  # Again, if a dead link makes it hang or miss the first.
            await asyncio.wait([task], timeout=SECONDS_TO_END)
        del self._tasks[receiver]
