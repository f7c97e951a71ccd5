"""Time the reports on a year of busy cameras, and what they cost detection."""

import random
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from lookonce_client.results import Box, Event
from lookonce_loadtest import image_files, servers
from lookonce_loadtest.benchmarks.common import measure, print_heading, print_row, take_turns
from lookonce_loadtest.benchmarks.receivers import measure_mqtt
from lookonce_loadtest.plan import Plan
from lookonce_models.utils.progress import progress
from lookonce_server.events.schema import COLUMNS, DAY, Place
from lookonce_server.events.store import FILE_NAME, Changes, Store

CAMERAS, CROSSINGS_A_DAY = 20, 5000
ROUNDS = 5


def compare(images: Path, days: int, seconds: float) -> None:
    measure_mqtt()
    with TemporaryDirectory() as folder:
        fill(Path(folder), days)
        time_reports(Path(folder), images, days, seconds)


def fill(folder: Path, days: int) -> None:
    """Write yesterday as a server would, and copy it to each day before."""
    start = (int(time.time()) // DAY - 1) * DAY
    events = _day_of_events(start)
    places = [Place(f"camera{number}", "line", "gate") for number in range(CAMERAS)]
    watched = {(place, float(start)): float(start + DAY) for place in places}
    with closing(Store(folder)) as store:
        began = time.perf_counter()
        store.write(Changes(events, watched=watched))
        print(f"It stores {len(events) / (time.perf_counter() - began):,.0f} events a second.")
    with closing(sqlite3.connect(folder / FILE_NAME, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        _copy_back(database, days)


def time_reports(folder: Path, images: Path, days: int, seconds: float) -> None:
    print(f"{days} days take {(folder / FILE_NAME).stat().st_size / 1e9:.1f} GB.")
    week, year = (f"from={date.today() - timedelta(each)}" for each in (7, days))
    paths = {
        "A week by the hour": f"/counts?{week}&tz=America/New_York",
        "The same as CSV": f"/counts.csv?{week}&tz=America/New_York",
        "Every day, by the day": f"/counts?{year}&by=day",
        "Every day of one camera, by the hour": f"/counts?{year}&camera=camera0",
        "Two days by the minute": f"/counts?from={date.today() - timedelta(2)}&by=minute",
        "The newest 100 events": "/events/history",
        "A kind of event that never came": "/events/history?type=alert",
    }
    flags = "--data-dir", folder, "--keep-days", days + 7, "--camera", "camera0=missing.mp4"
    with (
        servers.lookonce(*flags, "--no-access-log") as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        print_heading(["Report", "ms"])
        timings = {title: partial(_milliseconds, http, path) for title, path in paths.items()}
        for title, figure in take_turns(timings, ROUNDS).items():
            print_row(title, figure)
        plan = Plan(server.url, image_files.read_images(images), clients=1, seconds=seconds)
        print_heading(["/detect, beside", "Median ms", "99th percentile"])
        for title in ("Nothing", "A week by the hour", "Two days by the minute"):
            with _asking_again_and_again(http, paths.get(title)):
                latency = measure(plan).latency_ms
            print_row(title, latency["p50"], latency["p99"])


def _day_of_events(start: int) -> list[Event]:
    """Each object appears, crosses and leaves."""
    chance = random.Random(0)
    events: list[Event] = []
    visits = CAMERAS * CROSSINGS_A_DAY
    for visit in range(visits):
        x, y = (round(chance.uniform(0, 1000), 1) for _ in "xy")
        seen = Event(
            time=round(start + DAY * visit / visits, 3),
            camera=f"camera{visit % CAMERAS}",
            type="appeared",
            label=chance.choices(["person", "bicycle"], [9, 1])[0],
            track_id=visit,
            confidence=round(chance.random(), 4),
            box=Box(x1=x, y1=y, x2=x + 100, y2=y + 200),
        )
        crossed = {"type": "crossed", "line": "gate", "direction": chance.choice(["in", "out"])}
        for change in ({}, crossed, {"type": "left"}):
            events.append(seen.model_copy(update=change | {"id": start * 1000 + len(events)}))
    return events


def _copy_back(database: sqlite3.Connection, days: int) -> None:
    """Oldest first, so that the file is laid out as if it had grown day by day."""
    shifted = {
        "events": f"id - ?1 * 1000, milliseconds - ?1 * 1000, {', '.join(COLUMNS[2:])}",
        "hours": "start - ?1, first_id - ?1 * 1000, last_id - ?1 * 1000",
        "counts": "seconds, start - ?1, camera, kind, region, label, ins, outs",
        "watched": "camera, kind, region, since - ?1, until - ?1",
    }
    for table in shifted:
        database.execute(f"CREATE TEMP TABLE day_of_{table} AS SELECT * FROM {table}")
        database.execute(f"DELETE FROM {table}")
    for age in progress(range(days)[::-1], days, "day"):
        for table, columns in shifted.items():
            database.execute(
                f"INSERT INTO {table} SELECT {columns} FROM day_of_{table}", [age * DAY]
            )


def _milliseconds(http: httpx.Client, path: str) -> float:
    return http.get(path).raise_for_status().elapsed.total_seconds() * 1000


@contextmanager
def _asking_again_and_again(http: httpx.Client, path: str | None) -> Iterator[None]:
    is_over = threading.Event()

    def ask() -> None:
        while path and not is_over.is_set():
            _milliseconds(http, path)

    (thread := threading.Thread(target=ask)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
