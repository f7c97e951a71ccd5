"""What every receiver has: a saved cursor on the log, and the events that wait beyond it."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable

from lookonce_client.results import Event
from lookonce_server.events.log import EventLog
from lookonce_server.events.settings import NotifySettings

# Any more wait in the store.
READ_AHEAD = 500
FIRST_WAIT, MAX_WAIT = 0.5, 15.0

log = logging.getLogger("lookonce")


class Receiver(ABC):
    """A kind of receiver sends what is `waiting`, and then calls `settle` or `pass_over`."""

    def __init__(self, name: str, notify: NotifySettings, events: EventLog) -> None:
        self.name, self.settings, self._events = name, notify.receivers[name], events
        self._public_url = notify.public_url
        self.waiting: deque[Event] = deque()
        # By camera.
        self.passed_over: Counter[str] = Counter()
        # Why the last try failed.
        self.fault: str | None = None
        self._wait, self._read_until = FIRST_WAIT, events.cursor(name)
        self.has_events, self._has_room = asyncio.Event(), asyncio.Event()

    @property
    def lag(self) -> float:
        """The age of the oldest event that waits."""
        return max(time.time() - self.waiting[0].time, 0) if self.waiting else 0

    @property
    def is_behind(self) -> bool:
        return bool(self.waiting) or self._read_until < self._events.last_id

    def is_set_as(self, notify: NotifySettings) -> bool:
        wanted = notify.receivers.get(self.name), notify.public_url
        return wanted == (self.settings, self._public_url)

    async def run(self) -> None:
        reading = asyncio.create_task(self._outlive_errors(self._keep_reading))
        try:
            await self._outlive_errors(self.keep_sending)
        finally:
            reading.cancel()

    @abstractmethod
    async def keep_sending(self) -> None: ...

    def json_of(self, event: Event) -> str:
        if event.picture and self._public_url:
            event = event.model_copy(update={"picture": f"{self._public_url}/{event.picture}"})
        return event.model_dump_json()

    def settle(self, events: Iterable[Event]) -> None:
        """These need never be sent again."""
        for event in events:
            self.waiting.remove(event)
        self._move_cursor()

    def pass_over(self, event: Event, cause: str) -> None:
        log.warning("The receiver %s misses event %s for good: %s", self.name, event.id, cause)
        self.passed_over[event.camera or ""] += 1
        self.settle([event])

    async def back_off(self, fault: str) -> None:
        """Wait, longer with each failure in a row. `fault` must never hold the URL."""
        if fault != self.fault:
            log.warning("Events wait for the receiver %s, which is retried: %s", self.name, fault)
        self.fault, wait, self._wait = fault, self._wait, min(2 * self._wait, MAX_WAIT)
        await asyncio.sleep(wait)

    def note_success(self) -> None:
        if self.fault:
            log.info("The receiver %s works again", self.name)
        self.fault, self._wait = None, FIRST_WAIT

    async def _outlive_errors(self, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await work()
            except Exception:
                if self.fault != (fault := "an unexpected error"):
                    log.exception("Unexpected error in the receiver %s", self.name)
                await self.back_off(fault)

    async def _keep_reading(self) -> None:
        while True:
            self._move_cursor()
            await self._has_room.wait()
            events = await self._events.read(self._read_until)
            self.waiting.extend(filter(self.settings.passes, events))
            self._read_until = events[-1].id or 0

    def _move_cursor(self) -> None:
        waiting = self.waiting
        had = (waiting[0].id or 0) - 1 if waiting else self._read_until
        self._events.move_cursor(self.name, had)
        for flag, holds in (self.has_events, waiting), (self._has_room, len(waiting) < READ_AHEAD):
            if holds:
                flag.set()
            else:
                flag.clear()
