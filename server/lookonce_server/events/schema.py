"""The store's file format, and how an event is laid out in it."""

import sqlite3
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from lookonce_client.results import Box, Direction, Event
from lookonce_models.errors import OptionError

APPLICATION_ID = int.from_bytes(b"LKON")
# Counts are summed over each of these. Every time zone's hours and days begin on a quarter.
MINUTE, QUARTER = 60, 900
HOUR, DAY = 3600, 86_400

# A file's format is the number of these that it has had. Add to them; never change one.
MIGRATIONS = (
    """
    CREATE TABLE events (
        id INTEGER PRIMARY KEY, milliseconds INTEGER NOT NULL, camera TEXT, type TEXT NOT NULL,
        label TEXT, track_id INTEGER, zone TEXT, line TEXT, direction TEXT, detail TEXT, rule TEXT,
        -- Whole numbers take a quarter of the room: ten-thousandths, and tenths of a pixel.
        confidence INTEGER, x1 INTEGER, y1 INTEGER, x2 INTEGER, y2 INTEGER
    );
    CREATE INDEX events_by_kind ON events (camera, type);
    -- Which ids have a time in each hour. It stands in for an index of every event's time.
    CREATE TABLE hours (start INTEGER PRIMARY KEY, first_id INTEGER, last_id INTEGER);
    -- Each `camera_up`, `appeared` and `entered` whose end is still to come.
    CREATE TABLE unended (
        id INTEGER PRIMARY KEY, camera TEXT, ending TEXT, track_id INTEGER, zone TEXT, event TEXT
    );
    CREATE INDEX unended_by_track ON unended (camera, track_id);
    CREATE TABLE pictures (id INTEGER PRIMARY KEY, time REAL, jpeg BLOB);
    CREATE TABLE cursors (receiver TEXT PRIMARY KEY, id INTEGER);
    CREATE TABLE cameras (name TEXT PRIMARY KEY, since REAL);
    CREATE TABLE totals (
        camera TEXT, kind TEXT, region TEXT, label TEXT, ins INTEGER, outs INTEGER,
        PRIMARY KEY (camera, kind, region, label)
    ) WITHOUT ROWID;
    CREATE TABLE counts (
        seconds INTEGER, start INTEGER,
        camera TEXT, kind TEXT, region TEXT, label TEXT, ins INTEGER, outs INTEGER,
        PRIMARY KEY (seconds, start, camera, kind, region, label)
    ) WITHOUT ROWID;
    -- When a zone or line was there, and its camera was up and kept its rate.
    CREATE TABLE watched (
        camera TEXT, kind TEXT, region TEXT, since REAL, until REAL,
        PRIMARY KEY (camera, kind, region, since)
    ) WITHOUT ROWID;
    CREATE INDEX watched_by_end ON watched (until);
    """,
)
PLAIN_FIELDS = (
    "camera",
    "type",
    "label",
    "track_id",
    "zone",
    "line",
    "direction",
    "detail",
    "rule",
)
COLUMNS = ("id", "milliseconds", *PLAIN_FIELDS, "confidence", "x1", "y1", "x2", "y2")

Kind = Literal["zone", "line"]


class Place(NamedTuple):
    """A camera's zone or line."""

    camera: str
    kind: Kind
    region: str


def migrate(database: sqlite3.Connection) -> None:
    """Bring a new or older file up to date. Each step happens wholly, or not at all."""
    [[owner, version, tables]] = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    )
    if tables and owner != APPLICATION_ID:
        raise OptionError("it is another program's database")
    if version > len(MIGRATIONS):
        raise OptionError(f"it has format {version}, from a newer lookonce; upgrade this one")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        database.executescript(
            f"BEGIN; {script} PRAGMA application_id = {APPLICATION_ID};"
            f" PRAGMA user_version = {number}; COMMIT;"
        )


def count_of(event: Event) -> tuple[Place, str, Direction] | None:
    """Where an event counts, under which label, and which way."""
    camera, label = event.camera or "", event.label or ""
    if event.type == "crossed" and event.line and event.direction:
        return Place(camera, "line", event.line), label, event.direction
    if event.type in ("entered", "exited") and event.zone:
        return Place(camera, "zone", event.zone), label, "in" if event.type == "entered" else "out"
    return None


def picture_path(event_id: int) -> str:
    return f"events/{event_id}/picture.jpg"


def row_of(event: Event) -> tuple[object, ...]:
    """Its values for `COLUMNS`."""
    confidence = None if event.confidence is None else round(event.confidence * 10_000)
    box = [round(edge * 10) for edge in event.box.xyxy] if event.box else [None] * 4
    plain = (getattr(event, name) for name in PLAIN_FIELDS)
    return event.id, round(event.time * 1000), *plain, confidence, *box


def event_of(row: Sequence[Any]) -> Event:
    event_id, milliseconds, *plain, confidence, x1, y1, x2, y2 = row
    fields = dict(zip(PLAIN_FIELDS, plain, strict=True))
    return Event(
        id=event_id,
        time=milliseconds / 1000,
        confidence=None if confidence is None else confidence / 10_000,
        box=None if x1 is None else Box(x1=x1 / 10, y1=y1 / 10, x2=x2 / 10, y2=y2 / 10),
        picture=picture_path(event_id) if fields["type"] == "alert" else None,
        **fields,
    )
