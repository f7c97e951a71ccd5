"""Write a report of counts as JSON or CSV."""

import csv
import time
from collections.abc import Iterable, Iterator
from io import StringIO
from zoneinfo import ZoneInfo

from pydantic_core import to_json

from lookonce_models.utils.parallel import in_groups
from lookonce_models.utils.spreadsheets import as_text
from lookonce_server.events.counts import By, Count

CSV_COLUMNS = ("start", "camera", "region", "label", "in", "out", "watched", "kind", "offset")
ROWS_AT_ONCE = 50


def as_json(rows: Iterable[Count], by: By, zone: ZoneInfo) -> bytes:
    listed = b",".join(to_json(group)[1:-1] for group in _in_turns(rows))
    return b'{"by":%b,"tz":%b,"rows":[%b]}' % (to_json(by), to_json(str(zone)), listed)


def as_csv(rows: Iterable[Count]) -> bytes:
    """Excel needs a byte-order mark, and reads a time only if it has no offset."""
    writer = csv.writer(text := StringIO())
    writer.writerow(CSV_COLUMNS)
    for group in _in_turns(rows):
        writer.writerows(map(_cells, group))
    return text.getvalue().encode("utf-8-sig")


def _cells(row: Count) -> tuple[object, ...]:
    start, offset = row["start"][:19].replace("T", " "), f"UTC{row['start'][19:]}"
    names = map(as_text, (row["camera"], row["region"], row["label"] or ""))
    return start, *names, row["in"], row["out"], row["watched"], row["kind"], offset


def _in_turns(rows: Iterable[Count]) -> Iterator[list[Count]]:
    """Let other threads have the interpreter often.

    Beside a long report, this takes the slowest 1% of detections from about 100 ms to 16.
    """
    for group in in_groups(rows, ROWS_AT_ONCE):
        yield group
        time.sleep(0)
