"""Read events and pictures from the store."""

import heapq
import sqlite3
from collections.abc import Collection
from itertools import islice, product
from typing import get_args

from lookonce_client.results import Event, EventType
from lookonce_server.events.schema import COLUMNS, HOUR, event_of

SELECT = f"SELECT {', '.join(COLUMNS)} FROM events"


def events_after(database: sqlite3.Connection, after: int, limit: int) -> list[Event]:
    """Oldest first."""
    rows = database.execute(f"{SELECT} WHERE id > ? ORDER BY id LIMIT ?", (after, limit))
    return list(map(event_of, rows))


def newest_events(
    database: sqlite3.Connection,
    cameras: Collection[str],
    types: Collection[EventType],
    period: tuple[float, float],
    before: int | None,
    limit: int,
) -> list[Event]:
    """Newest first. No cameras, or no types, means all."""
    start, end = period
    [[first_id, last_id]] = database.execute(
        "SELECT min(first_id), max(last_id) FROM hours WHERE start > ? AND start < ?",
        (start - HOUR, end),
    )
    if last_id is None:
        return []
    bounds = first_id, last_id if before is None else min(before - 1, last_id)
    everywhere = [None, *known_cameras(database)]
    # The index has each kind in order, so that a rare kind is found without passing the others.
    kinds = product(set(cameras or everywhere), set(types or get_args(EventType)))
    each_kind = [
        database.execute(
            f"""{SELECT} INDEXED BY events_by_kind
            WHERE camera IS ? AND type = ? AND id BETWEEN ? AND ?
            AND milliseconds >= ? AND milliseconds < ? ORDER BY id DESC""",
            (*kind, *bounds, start * 1000, end * 1000),
        )
        for kind in kinds
    ]
    return list(map(event_of, islice(heapq.merge(*each_kind, reverse=True), limit)))


def picture_of(database: sqlite3.Connection, event_id: int) -> bytes | None:
    row = database.execute("SELECT jpeg FROM pictures WHERE id = ?", [event_id]).fetchone()
    return row[0] if row else None


def known_cameras(database: sqlite3.Connection) -> set[str]:
    return {name for [name] in database.execute("SELECT name FROM cameras")}
