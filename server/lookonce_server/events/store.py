"""Write events to a SQLite file, with the counts that follow from them. One thread does it all."""

import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from lookonce_client.results import Event, EventType, Ways
from lookonce_models.errors import OptionError
from lookonce_server.events import schema
from lookonce_server.events.schema import DAY, HOUR, MINUTE, QUARTER, Place

FILE_NAME = "events.sqlite3"
# The server that had the folder may be just stopping.
SECONDS_TO_LOCK = 3.0
SECONDS_WHILE_BUSY = 1.0
MAX_JOURNAL_BYTES = 2**26
ENDINGS: dict[EventType, EventType] = {
    "camera_up": "camera_down",
    "appeared": "left",
    "entered": "exited",
}
INSERT_EVENT = (
    f"INSERT OR IGNORE INTO events ({', '.join(schema.COLUMNS)})"
    f" VALUES ({', '.join('?' * len(schema.COLUMNS))})"
)
OR_ADD = "ON CONFLICT DO UPDATE SET ins = ins + excluded.ins, outs = outs + excluded.outs"
# A full disk cannot hold the index of the journal. A reader can build its own in memory.
NO_ROOM_FOR_INDEX = ("SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_SHMSIZE")

Answer = TypeVar("Answer")


@dataclass
class Changes:
    """What is written in one transaction."""

    events: list[Event] = field(default_factory=list)
    # By their events' ids.
    pictures: dict[int, bytes] = field(default_factory=dict)
    # Until when a place was watched, by when that began.
    watched: dict[tuple[Place, float], float] = field(default_factory=dict)
    # The last id that each receiver has had. None forgets the receiver.
    cursors: dict[str, int | None] = field(default_factory=dict)


@dataclass
class Saved:
    """What a server goes on from."""

    last_id: int = 0
    cursors: dict[str, int] = field(default_factory=dict)
    totals: dict[Place, dict[str, Ways]] = field(default_factory=dict)
    # The time of each camera's first event.
    since: dict[str, float] = field(default_factory=dict)
    # The events that a crash left unsaid.
    endings: list[Event] = field(default_factory=list)


class Store:
    """The file, open for writing. A server must `claim` its folder first."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        if not self._path.exists():  # A folder that was there already may be open to all.
            self._path.touch(0o600)
        with ExitStack() as resources:
            self._database = sqlite3.connect(self._path, SECONDS_WHILE_BUSY)
            resources.enter_context(closing(self._database))
            schema.migrate(self._database)
            # Readers then never hold up a write, and a commit outlasts a power cut.
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                f" PRAGMA journal_size_limit = {MAX_JOURNAL_BYTES}"
            )
            self._inode = self._path.stat().st_ino
            self.close = resources.pop_all().close

    def write(self, changes: Changes) -> None:
        if self._path.stat().st_ino != self._inode:  # SQLite would write on to the old one.
            raise OSError("the file was replaced")
        with self._database as database:
            for event in changes.events:
                self._add(event, changes.pictures.get(event.id or 0))
            for (place, since), until in changes.watched.items():
                self._add_watched(place, since, until)
            database.executemany("REPLACE INTO cursors VALUES (?, ?)", changes.cursors.items())
            database.execute("DELETE FROM cursors WHERE id IS NULL")

    def expire(self, now: float, days: float, picture_days: float, picture_bytes: int) -> bool:
        """Delete some of what is too old, and return whether there may be more."""
        # Whole hours go, so that an hour's counts and its `watched` agree.
        limit = (now - days * DAY) // HOUR * HOUR
        with self._database as database:
            database.execute(
                """DELETE FROM pictures WHERE time < ? OR id IN (
                    SELECT id FROM (
                        SELECT id, sum(length(jpeg)) OVER (ORDER BY id DESC) AS bytes FROM pictures
                    ) WHERE bytes > ?
                )""",
                (now - min(days, picture_days) * DAY, picture_bytes),
            )
            database.execute("DELETE FROM watched WHERE until <= ?", [limit])
            database.execute("UPDATE OR REPLACE watched SET since = ?1 WHERE since < ?1", [limit])
            oldest = database.execute("SELECT * FROM hours WHERE start < ? LIMIT 1", [limit])
            for start, first_id, last_id in oldest.fetchall():
                self._delete_hour(start, first_id, last_id)
                return True
        return False

    def _delete_hour(self, start: int, first_id: int, last_id: int) -> None:
        run, end = self._database.execute, start + HOUR
        run(
            "DELETE FROM events WHERE id BETWEEN ? AND ? AND milliseconds < ?",
            (first_id, last_id, end * 1000),
        )
        run("DELETE FROM counts WHERE seconds IN (?, ?) AND start < ?", (MINUTE, QUARTER, end))
        run("DELETE FROM hours WHERE start = ?", [start])

    def _add(self, event: Event, picture: bytes | None) -> None:
        run = self._database.execute
        # A commit that reported a failure may have happened all the same.
        if not run(INSERT_EVENT, schema.row_of(event)).rowcount:
            return
        run(
            "INSERT INTO hours VALUES (?1, ?2, ?2) ON CONFLICT DO UPDATE SET last_id = ?2",
            (int(event.time // HOUR * HOUR), event.id),
        )
        if event.camera:
            run("INSERT OR IGNORE INTO cameras VALUES (?, ?)", (event.camera, event.time))
        if picture:
            run("INSERT INTO pictures VALUES (?, ?, ?)", (event.id, event.time, picture))
        if ending := ENDINGS.get(event.type):
            run(
                "INSERT INTO unended VALUES (?, ?, ?, ?, ?, ?)",
                (
                    event.id,
                    event.camera,
                    ending,
                    event.track_id,
                    event.zone,
                    event.model_dump_json(),
                ),
            )
        # An exit whose entry is not in this file would leave its zone with less than nobody.
        if event.type not in ENDINGS.values() or self._end(event):
            self._count(event)

    def _add_watched(self, place: Place, since: float, until: float) -> None:
        """It lengthens a time that reaches up to it."""
        row = (*place, since, until)
        lengthened = self._database.execute(
            """UPDATE watched INDEXED BY watched_by_end SET until = max(until, ?5)
            WHERE camera = ?1 AND kind = ?2 AND region = ?3 AND since <= ?4 AND until >= ?4""",
            row,
        )
        if not lengthened.rowcount:
            self._database.execute("INSERT INTO watched VALUES (?, ?, ?, ?, ?)", row)

    def _end(self, event: Event) -> bool:
        ended = self._database.execute(
            """DELETE FROM unended WHERE id = (
                SELECT max(id) FROM unended
                WHERE camera = ? AND ending = ? AND track_id IS ? AND zone IS ?
            )""",
            (event.camera, event.type, event.track_id, event.zone),
        )
        return ended.rowcount > 0

    def _count(self, event: Event) -> None:
        if not (count := schema.count_of(event)):
            return
        place, label, direction = count
        row = (*place, label, direction == "in", direction == "out")
        self._database.execute(f"INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?) {OR_ADD}", row)
        self._database.executemany(
            f"INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, ?, ?) {OR_ADD}",
            [(each, int(event.time // each * each), *row) for each in (MINUTE, QUARTER)],
        )


def claim(folder: Path) -> BaseFileLock:
    """Keep other servers out of the folder, until the lock is released."""
    folder.mkdir(0o700, parents=True, exist_ok=True)  # It shows who was where.
    try:
        (lock := FileLock(folder / "lock")).acquire(SECONDS_TO_LOCK)
    except Timeout:
        raise OptionError("another server uses it; give each its own --data-dir") from None
    return lock


def read(folder: Path, query: Callable[[sqlite3.Connection], Answer]) -> Answer:
    """Call `query` with the store as it is at one moment. Any thread may."""

    def run(options: str) -> Answer:
        address = f"{(folder / FILE_NAME).absolute().as_uri()}?{options}"
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("BEGIN")
            return query(database)

    try:
        return run("mode=ro")
    except sqlite3.OperationalError as error:
        if getattr(error, "sqlite_errorname", "") not in NO_ROOM_FOR_INDEX:
            raise
    return run("mode=ro&readonly_shm=1")


def load(database: sqlite3.Connection) -> Saved:
    run = database.execute
    [[last_id]] = run("SELECT ifnull(max(id), 0) FROM events")
    saved = Saved(last_id, dict(run("SELECT * FROM cursors")), endings=_endings(database))
    saved.since = dict(run("SELECT * FROM cameras"))
    for camera, kind, region, label, ins, outs in run("SELECT * FROM totals"):
        by_label = saved.totals.setdefault(Place(camera, kind, region), {})
        by_label[label] = {"in": ins, "out": outs}
    return saved


def _endings(database: sqlite3.Connection) -> list[Event]:
    """They are dated when the server was last known to run."""
    [[stopped_at]] = database.execute(
        """SELECT max(
            ifnull((SELECT max(until) FROM watched), 0),
            ifnull((SELECT milliseconds / 1000.0 FROM events ORDER BY id DESC LIMIT 1), 0)
        )"""
    )
    endings = []
    for ending, text in database.execute("SELECT ending, event FROM unended ORDER BY id DESC"):
        event = Event.model_validate_json(text)
        changed = {"type": ending, "time": round(max(stopped_at, event.time), 3)}
        changed |= {"detail": "the server stopped suddenly"} if ending == "camera_down" else {}
        endings.append(event.model_copy(update=changed))
    return endings
