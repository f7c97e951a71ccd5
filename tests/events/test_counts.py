import csv
import io
import random
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookonce_server.events.counts import Periods, count
from lookonce_server.events.schema import DAY, HOUR, Place
from lookonce_server.events.store import Changes, Store, read
from tests.events.visits import crossing, event
from tests.rig import Rig

# The clocks of Europe went back at 01:00 UTC on the day after.
START = datetime(2025, 10, 25, tzinfo=UTC).timestamp()
ZONES = ["UTC", "Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Santiago"]
ODD_NAME = '=1+1, "é"'
WEEKEND = {"from": "2025-10-25", "to": "2025-10-28", "tz": "Europe/Berlin"}


@pytest.fixture(scope="module")
def events():
    chance = random.Random(0)
    made = [
        crossing(
            round(START + chance.uniform(0, 3 * DAY), 3),
            chance.choice(["in", "out"]),
            camera=chance.choice(["door", "yard"]),
            label=chance.choice(["person", "dog"]),
        )
        for _ in range(600)
    ]
    made.append(event("entered", START + DAY, camera="door", zone=ODD_NAME))
    made.append(event("exited", START + DAY + 1, camera="door", zone=ODD_NAME))
    made.sort(key=lambda each: each.time)
    return [each.model_copy(update={"id": number}) for number, each in enumerate(made, 1)]


@pytest.fixture(scope="module")
def http(events, free_model, tmp_path_factory):
    folder, gate = tmp_path_factory.mktemp("data"), Place("door", "line", "gate")
    watched = {(gate, START): START + 1.25 * HOUR, (gate, START + 3.5 * HOUR): START + DAY}
    with closing(Store(folder)) as store:
        store.write(Changes(events, watched=watched))
    door = {"url": "missing.mp4", "lines": {"new": [[0, 0], [1, 1]]}}
    rig = Rig(
        models=[str(free_model)],
        device="cpu",
        cameras={"door": door},
        data_dir=folder,
        keep_days=36_500,
        timezone="Asia/Tokyo",
    )
    yield rig.http
    rig.stop()


def rows_of(http, **query):
    return http.get("/counts", params=query).raise_for_status().json()["rows"]


@pytest.mark.parametrize("zone", ZONES[:3])
@pytest.mark.parametrize(("by", "digits"), [("minute", 16), ("hour", 13), ("day", 10)])
def test_the_counts_are_those_of_the_events(http, events, by, digits, zone):
    def period(text):
        return text[:digits], text[-6:] * (by != "day")

    expected, found = Counter(), Counter()
    for each in events:
        if each.line and each.camera == "yard":
            local = datetime.fromtimestamp(each.time, ZoneInfo(zone)).isoformat()
            expected[period(local), each.label, each.direction] += 1
    query = {"from": "2025-10-24", "to": "2025-10-29", "camera": "yard", "by": by, "tz": zone}
    for row in rows_of(http, **query):
        found.update({(period(row["start"]), row["label"], way): row[way] for way in ("in", "out")})
    assert +found == expected


@given(st.sampled_from(ZONES), st.integers(1_700_000_000, 1_800_000_000), st.integers(1, 200 * DAY))
def test_days_begin_at_their_first_moment_and_cover_what_was_asked(zone, start, seconds):
    edges = Periods("day", zone := ZoneInfo(zone), start, start + seconds).edges()
    assert edges[0] <= start < edges[1]
    assert edges[-2] < start + seconds <= edges[-1]
    days = [datetime.fromtimestamp(each, zone).toordinal() for each in edges]
    assert days == list(range(days[0], days[-1] + 1))
    assert [datetime.fromtimestamp(each - 1, zone).toordinal() + 1 for each in edges] == days


@pytest.mark.parametrize(
    ("day", "after", "hours"),
    [
        ("2025-10-26", "2025-10-27", ["01+02", "02+02", "02+01", "03+01"]),
        ("2026-03-29", "2026-03-30", ["01+01", "03+02", "04+02", "05+02"]),
    ],
)
def test_the_hours_across_a_change_of_the_clocks(http, day, after, hours):
    rows = rows_of(http, **WEEKEND | {"from": day, "to": after})
    starts = [row["start"] for row in rows if row["region"] == "new"]
    assert [each[11:13] + each[19:22] for each in starts[1:5]] == hours
    assert len(starts) == (25 if "10" in day else 23)


def test_watched_tells_a_quiet_hour_from_an_unseen_one(http):
    rows = rows_of(http, **{"from": START, "to": START + 5 * HOUR, "camera": "door"})
    assert [row["watched"] for row in rows if row["label"] == "dog"] == [1, 0.25, 0, 0.5, 1]
    assert {(row["label"], row["watched"]) for row in rows if row["region"] == "new"} == {(None, 0)}


@pytest.mark.parametrize(("now", "share"), [(601, 1), (1200, 0.5)])
def test_the_present_hour_is_judged_by_its_time_so_far(tmp_path, now, share):
    with closing(Store(tmp_path)) as store:
        store.write(Changes(watched={(Place("door", "line", "gate"), START): START + 600}))
    periods = Periods("hour", ZoneInfo("UTC"), START, START + now)
    [row] = read(tmp_path, lambda database: [*count(database, periods, [], [], START + now)])
    assert row["watched"] == share


def test_it_reports_today_in_the_servers_zone_by_default(http):
    report = http.get("/counts").json()
    assert (report["by"], report["tz"]) == ("hour", "Asia/Tokyo")
    assert report["rows"][0]["start"].endswith("T00:00:00+09:00")
    assert 0 <= time.time() - datetime.fromisoformat(report["rows"][-1]["start"]).timestamp() < 3700
    assert rows_of(http, **{"from": "2999-01-01"}) == []


def test_an_offset_needs_no_escaping(http):
    reply = http.get("/counts?from=2025-10-25T12:00:00+02:00&to=2025-10-25T13:00+02:00&tz=UTC")
    assert {row["start"] for row in reply.json()["rows"]} == {"2025-10-25T10:00:00+00:00"}


def test_the_csv_has_the_same_rows_in_a_form_for_excel(http):
    reply = http.get("/counts.csv", params=WEEKEND)
    assert reply.content.startswith(b"\xef\xbb\xbfstart,camera,region,label,in,out,watched,")
    rows = list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"))))
    assert [int(row["in"]) for row in rows] == [row["in"] for row in rows_of(http, **WEEKEND)]
    assert (rows[0]["start"], rows[0]["offset"]) == ("2025-10-25 00:00:00", "UTC+02:00")
    assert {row["region"] for row in rows} == {"gate", "new", f"'{ODD_NAME}"}


def test_history_is_filtered_and_comes_in_pages(http, events):
    start, end = START + 1000.5, START + 2 * DAY + 1234
    query = {
        "camera": "door",
        "type": ["crossed", "entered"],
        "from": start,
        "to": end,
        "limit": 70,
    }
    page, found = {"next": None}, []
    while not found or page["next"]:
        before = {"before": page["next"]} if found else {}
        page = http.get("/events/history", params=query | before).json()
        found += page["events"]
    assert found == [
        each.model_dump()
        for each in reversed(events)
        if each.camera == "door" and each.type != "exited" and start <= each.time < end
    ]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/counts?tz=Mars/Olympus", 422, "tz: invalid timezone"),
        ("/counts?tz=Europe", 422, "tz: invalid timezone"),
        ("/counts?tz=../../etc/passwd", 422, "tz: invalid timezone"),
        ("/counts?tz=" + "a" * 300, 422, "tz: invalid timezone"),
        ("/counts?by=week", 422, "'minute', 'hour' or 'day'"),
        ("/counts?from=yesterday", 422, "from:"),
        ("/counts?form=2025-01-01", 422, "form:"),
        ("/counts?from=0001-01-01", 422, "years 1970"),
        ("/counts?from=2025-10-25&to=2025-10-25", 422, "must come after"),
        ("/counts?from=2025-01-01&by=minute", 422, "up to 138 days"),
        ("/counts?from=2025-10-01&to=2026-01-01&by=minute", 422, "over 200,000 rows"),
        ("/counts.csv?camera=dor", 404, "no camera 'dor'"),
        ("/events/history?type=crosed", 422, "'crossed'"),
        ("/events/history?before=99999999999999999999", 422, "before:"),
        ("/events/1/picture.jpg", 404, "no alert"),
    ],
)
def test_a_mistake_names_its_cause(http, path, status, cause):
    reply = http.get(path)
    assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


def test_a_server_without_cameras_writes_nothing_and_reports_nothing(rig, tmp_path):
    http = rig(data_dir=tmp_path / "data").http
    assert (rows_of(http), http.get("/events/history").json()["events"]) == ([], [])
    assert not (tmp_path / "data").exists()
