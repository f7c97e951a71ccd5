"""Number the cameras' events, save them, and only then tell them to the receivers.

While the store fails, events are told at once, and held in memory until it works again.
"""

import asyncio
import logging
import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Concatenate, ParamSpec, TypeVar

from filelock import BaseFileLock

from lookonce_client.results import Event, EventType, Ways
from lookonce_models.errors import OptionError, UnavailableError
from lookonce_server.events import history, schema, store
from lookonce_server.events.schema import Place
from lookonce_server.events.store import FILE_NAME, Changes, Saved, Store
from lookonce_server.settings import Settings

# Receivers that keep up are served from memory.
MAX_RECENT, LATEST_EVENTS = 1000, 5
MAX_UNSAVED, MAX_UNSAVED_PICTURES = 50_000, 100
MAX_WRITTEN_AT_ONCE, MAX_READ_AT_ONCE = 2000, 500
# Events are saved at once. Cursors and the time watched can wait, which spares the disk.
SECONDS_BETWEEN_SAVES, SECONDS_BETWEEN_EXPIRIES = 3.0, 60.0
SECONDS_UNTIL_STUCK = 10.0
# A damaged row can fail to make an event, too.
FAULTS = (sqlite3.Error, OSError, OptionError, ValueError, TypeError)

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

log = logging.getLogger("lookonce")


class EventLog:
    """It touches no file until it is opened. Publishing never waits."""

    def __init__(self, settings: Settings) -> None:
        # They may be replaced, to change how long things are kept.
        self.settings = settings
        self._folder = settings.data_folder
        self._writer = ThreadPoolExecutor(1, "lookonce-store")
        self._lock: BaseFileLock | None = None
        self._store: Store | None = None
        self.is_open = False
        self._write_fault: str | None = None
        self._told_before_fault = 0
        self._damage: str | None = None
        self._saved, self._unsaved = Saved(), Changes()
        # Since when a place has been watched, by until when. Only what is not saved yet.
        self._watched: dict[tuple[Place, float], float] = {}
        # By the clock, ids go on rising even if the store is lost. This is the last one told.
        self.last_id = int(time.time() * 1000)
        self._untold: deque[Event] = deque()
        self._recent: deque[Event] = deque(maxlen=MAX_RECENT)
        self.latest: dict[str | None, deque[Event]] = defaultdict(
            lambda: deque(maxlen=LATEST_EVENTS)
        )
        self._has_work, self._has_news = asyncio.Event(), asyncio.Event()
        self._saving, self._expired_at = asyncio.Lock(), -SECONDS_BETWEEN_EXPIRIES

    @property
    def fault(self) -> str | None:
        """What is wrong with the store."""
        return self._write_fault or self._damage

    def open(self) -> None:
        """Go on from what was saved. Raises if the store is not this server's to use."""
        try:
            fault = self._writer.submit(self._load).result()
        except OptionError as error:
            self._writer.submit(self._release).result()
            raise OptionError(f"{self._folder / FILE_NAME}: {error}") from None
        self.last_id = max(self.last_id, self._saved.last_id, *self._saved.cursors.values())
        if fault:
            self._fail(fault)
        else:
            log.info("Keeping events in %s", self._folder)
        self.is_open = True
        for event in self._saved.endings:
            self.publish(event.camera, event)

    def publish(self, camera: str | None, event: Event, picture: bytes | None = None) -> None:
        event_id, unsaved = self.last_id + len(self._untold) + 1, self._unsaved
        link = schema.picture_path(event_id) if event.type == "alert" else None
        event = event.model_copy(update={"id": event_id, "camera": camera, "picture": link})
        self._untold.append(event)
        if len(unsaved.events) < MAX_UNSAVED:
            unsaved.events.append(event)
            if picture and len(unsaved.pictures) < MAX_UNSAVED_PICTURES:
                unsaved.pictures[event_id] = picture
            if len(unsaved.events) == MAX_UNSAVED:
                log.error("No more events can be held for the store; later ones are not kept")
        if self._write_fault:
            self._tell(len(self._untold))
        else:
            self._has_work.set()

    def note_watched(self, places: Iterable[Place], since: float, until: float) -> None:
        """Call it for the time between two looks. Times that touch are joined."""
        if len(self._unsaved.events) < MAX_UNSAVED:  # Or it would look like a quiet time.
            for place in places:
                self._watched[place, until] = self._watched.pop((place, since), since)

    def totals_at(self, place: Place) -> dict[str, Ways]:
        """By label, of the events that have been told."""
        return {label: dict(ways) for label, ways in self._saved.totals.get(place, {}).items()}

    def since(self, camera: str) -> float | None:
        """When a camera's totals began."""
        return self._saved.since.get(camera)

    def cursor(self, receiver: str) -> int:
        """The last id that a receiver has had. A new one begins with the next event.

        While the store fails, a new one begins with the event that said so.
        """
        if receiver not in self._saved.cursors:
            start = self._told_before_fault if self._write_fault else self.last_id
            self.move_cursor(receiver, start)
        return self._saved.cursors[receiver]

    def move_cursor(self, receiver: str, event_id: int) -> None:
        self._saved.cursors[receiver] = self._unsaved.cursors[receiver] = event_id

    def forget_cursors(self, but: Collection[str]) -> None:
        for receiver in self._saved.cursors.keys() - but:
            del self._saved.cursors[receiver]
            self._unsaved.cursors[receiver] = None

    async def read(self, after: int) -> list[Event]:
        """The next events after that id, in order. It waits until there is one."""
        while True:
            if after >= self.last_id:
                await self._has_news.wait()
            elif after >= (before_recent := self.last_id - len(self._recent)):
                return list(islice(self._recent, after - before_recent, None))
            elif events := await self._read_older(after):
                return events
            else:
                after = before_recent

    async def picture(self, event_id: int) -> bytes | None:
        if not self.is_open or event_id in self._unsaved.pictures:
            return self._unsaved.pictures.get(event_id)
        return await self.query(history.picture_of, event_id)

    async def query(
        self,
        read: Callable[Concatenate[sqlite3.Connection, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        """Call `read` on a thread, with the store as it is at one moment."""
        try:
            return await asyncio.to_thread(
                store.read, self._folder, lambda database: read(database, *args, **kwargs)
            )
        except (sqlite3.Error, ValueError, TypeError) as error:
            fault = f"the store of events cannot be read: {error}"
            if not isinstance(error, sqlite3.OperationalError) and not self.fault:
                self._damage = fault
                log.error("%s is damaged: %s", self._folder / FILE_NAME, error)
                self._announce("store_failed", fault)
            raise UnavailableError(fault) from None

    async def keep_saving(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS_BETWEEN_SAVES):
                    await self._has_work.wait()
            await self.save()

    async def save(self) -> None:
        """Write what has gathered. Cancelling this does not stop it halfway."""
        await asyncio.shield(self._save())

    async def catch_up(self) -> None:
        """Before a report, which should not have to wait for a store that is stuck."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.save(), SECONDS_BETWEEN_SAVES)

    async def close(self) -> None:
        if self.is_open:
            await self.save()
            while self._unsaved.events and not self._write_fault:
                await self.save()
            if self._unsaved.events:
                log.error("%d events could not be saved", len(self._unsaved.events))
            await asyncio.wrap_future(self._writer.submit(self._release))

    async def _save(self) -> None:
        async with self._saving:
            self._has_work.clear()
            unsaved = self._unsaved
            changes = Changes(
                unsaved.events[:MAX_WRITTEN_AT_ONCE],
                dict(unsaved.pictures),
                {(place, since): until for (place, until), since in self._watched.items()},
                dict(unsaved.cursors),
            )
            stuck = asyncio.get_running_loop().call_later(
                SECONDS_UNTIL_STUCK, self._fail, "the disk does not answer"
            )
            try:
                may_expire_more = await asyncio.wrap_future(
                    self._writer.submit(self._write, changes)
                )
                saved = None
                if self._write_fault:  # It may be another file now, or never have been read.
                    saved = await asyncio.to_thread(store.read, self._folder, store.load)
            except FAULTS as error:
                self._fail(error)
                return
            finally:
                stuck.cancel()
            self._settle(changes, saved)
            if may_expire_more or unsaved.events:
                self._has_work.set()

    def _settle(self, written: Changes, saved: Saved | None) -> None:
        unsaved = self._unsaved
        del unsaved.events[: len(written.events)]
        for event in written.events:
            unsaved.pictures.pop(event.id or 0, None)
        self._watched = {
            (place, until): rest
            for (place, until), since in self._watched.items()
            if (rest := written.watched.get((place, since), since)) < until
        }
        unsaved.cursors = dict(unsaved.cursors.items() - written.cursors.items())
        waiting = [each.id or 0 for each in unsaved.events[:1]]
        self._tell(waiting[0] - self.last_id - 1 if waiting else len(self._untold))
        if saved and not unsaved.events:
            log.info("Events are saved again")
            self._write_fault = None
            self._saved.totals, self._saved.since = saved.totals, saved.since
            self._announce("store_recovered")

    def _fail(self, cause: Exception | str) -> None:
        if not self._write_fault:
            log.error("Events cannot be saved in %s: %s", self._folder / FILE_NAME, cause)
            fault = f"events cannot be saved: {getattr(cause, 'strerror', None) or cause}"
            self._write_fault, self._told_before_fault = fault, self.last_id
            self._has_work.clear()
            self._announce("store_failed", fault)

    def _announce(self, kind: EventType, detail: str | None = None) -> None:
        self.publish(None, Event(time=round(time.time(), 3), type=kind, detail=detail))

    def _tell(self, count: int) -> None:
        for _ in range(count):
            event = self._untold.popleft()
            self.last_id += 1
            self._recent.append(event)
            self.latest[event.camera].append(event)
            self._saved.since.setdefault(event.camera or "", event.time)
            if counted := schema.count_of(event):
                place, label, direction = counted
                by_label = self._saved.totals.setdefault(place, {})
                by_label.setdefault(label, {"in": 0, "out": 0})[direction] += 1
        self._has_news.set()  # Those who wait already are woken, though it is cleared at once.
        self._has_news.clear()

    async def _read_older(self, after: int) -> list[Event]:
        """There are none if they have expired, or can never be read."""
        while self.is_open:
            unsaved = [
                each for each in self._unsaved.events if after < (each.id or 0) <= self.last_id
            ]
            try:
                return await self.query(history.events_after, after, MAX_READ_AT_ONCE) or unsaved
            except UnavailableError as error:
                if self.fault:
                    log.error("A receiver misses events, because %s", error)
                    return unsaved
                await asyncio.sleep(SECONDS_BETWEEN_SAVES)
        return []

    # These run on the writer's thread.

    def _load(self) -> Exception | None:
        """Return what is wrong. A store that cannot be written may still be read."""
        try:
            self._opened()
            self._saved = store.read(self._folder, store.load)
        except OptionError:
            raise
        except FAULTS as error:
            with suppress(*FAULTS):
                self._saved = store.read(self._folder, store.load)
            return error
        return None

    def _opened(self) -> Store:
        if not self._store:
            self._release()  # The lock's file may have gone with the folder.
            self._lock = store.claim(self._folder)
            self._store, self._damage = Store(self._folder), None
        return self._store

    def _write(self, changes: Changes) -> bool:
        """Return whether more is waiting to expire."""
        try:
            opened, settings = self._opened(), self.settings
            opened.write(changes)
            if changes.pictures or time.monotonic() - self._expired_at >= SECONDS_BETWEEN_EXPIRIES:
                limits = settings.keep_days, settings.picture_days, settings.max_picture_bytes
                if opened.expire(time.time(), *limits):
                    return True
                self._expired_at = time.monotonic()
            return False
        except FAULTS:
            self._close_store()  # By the next try, the file may have been put right.
            raise

    def _close_store(self) -> None:
        opened, self._store = self._store, None
        if opened:
            opened.close()

    def _release(self) -> None:
        self._close_store()
        if self._lock:
            self._lock.release()
