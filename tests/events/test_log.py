import asyncio
import resource
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from lookonce_client.results import Event
from lookonce_models.errors import OptionError, UnavailableError
from lookonce_server.cameras.settings import CameraSettings
from lookonce_server.cameras.watcher import Watcher
from lookonce_server.events import history, schema, store
from lookonce_server.events import log as log_module
from lookonce_server.events.schema import DAY, HOUR, Place
from tests.events.visits import crossing, event, open_log, stored

GATE, TILL = Place("door", "line", "gate"), Place("door", "zone", "till")
# What each released format's own code wrote, as SQL.
RELEASED = sorted(Path(__file__).parent.glob("format-*.sql"))

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def file(tmp_path):
    return tmp_path / store.FILE_NAME


def run_sql(file, script):
    with closing(sqlite3.connect(file)) as database:
        database.executescript(script)


async def watched(log):
    await log.save()
    return await log.query(lambda db: [*db.execute("SELECT since, until FROM watched ORDER BY 1")])


@contextmanager
def full_disk():
    """No file can grow to the size of the journal's index."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


async def test_an_event_is_told_only_once_it_is_saved_and_reads_back_the_same(tmp_path):
    async with open_log(tmp_path) as log:
        before = log.last_id
        log.publish("door", crossing(1798866042.517))
        log.publish("door", event("alert", 1798866042.6, rule="night", zone="till"), b"jpeg")
        assert (log.last_id, log.totals_at(GATE), list(log.latest["door"])) == (before, {}, [])
        told = await log.read(before)
        assert await log.query(history.events_after, 0, 10) == told
        assert [each.id for each in told] == [before + 1, before + 2]
        assert told[1].picture == f"events/{before + 2}/picture.jpg"
        assert [await log.picture(each.id) for each in told] == [None, b"jpeg"]


async def test_totals_cursors_and_ids_go_on_even_if_the_clock_is_set_back(tmp_path, monkeypatch):
    async with open_log(tmp_path) as log:
        cursors = log.cursor("kept"), log.cursor("removed")
        for direction in ("in", "in", "out"):
            log.publish("door", crossing(100, direction))
        log.forget_cursors(but=["kept"])
        [*_, last] = await stored(log)
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    async with open_log(tmp_path) as log:
        assert log.totals_at(GATE) == {"person": {"in": 2, "out": 1}}
        assert (log.cursor("kept"), log.cursor("removed")) == (cursors[0], last.id)
        log.publish("door", crossing(101))
        assert (await log.read(last.id))[0].id == last.id + 1
        assert log.since("door") == 100


async def test_a_receiver_far_behind_gets_every_event_in_order(tmp_path):
    async with open_log(tmp_path) as log:
        after, times = log.last_id, []
        for number in range(2500):
            log.publish("door", crossing(number))
        await log.read(after + 2499)
        while len(times) < 2500:
            events = await log.read(after)
            after, times = events[-1].id, times + [each.time for each in events]
        assert times == list(range(2500))


async def test_the_next_start_ends_what_was_left_open_and_only_once(tmp_path):
    async with open_log(tmp_path) as log:
        log.publish("door", Event(time=1, type="camera_up"))
        for track_id in (1, 2):
            log.publish("door", event("appeared", 2, track_id))
            log.publish("door", event("entered", 2, track_id, zone="till"))
        log.publish("door", event("exited", 3, 1, zone="till"))
        log.note_watched([TILL], 1, 9)
    for _ in range(2):
        async with open_log(tmp_path) as log:
            endings = (await stored(log))[6:]
            assert log.totals_at(TILL) == {"person": {"in": 2, "out": 2}}
        assert [(each.type, each.track_id, each.time) for each in endings] == [
            ("exited", 2, 9), ("left", 2, 9), ("left", 1, 9), ("camera_down", None, 9),
        ]  # fmt: skip


async def test_a_second_server_is_refused_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SECONDS_TO_LOCK", 0)
    async with open_log(tmp_path):
        with pytest.raises(OptionError, match=r"another server uses it.*--data-dir"):
            async with open_log(tmp_path):
                pass


async def test_a_server_whose_store_fails_keeps_its_folder(tmp_path, file, monkeypatch):
    monkeypatch.setattr(store, "SECONDS_TO_LOCK", 0)
    file.write_bytes(b"not SQLite" * 1000)
    async with open_log(tmp_path) as log:
        await log.save()
        with pytest.raises(OptionError, match="another server uses it"):
            async with open_log(tmp_path):
                pass


async def test_a_start_on_a_full_disk_has_its_totals_and_backlogs(tmp_path):
    async with open_log(tmp_path) as log:
        cursor = log.cursor("webhook")
        log.publish("door", crossing(1))
        log.publish("door", event("entered", 2, zone="till"))
    with full_disk():
        async with open_log(tmp_path) as log:
            await log.save()
            assert log.fault
            assert log.totals_at(TILL) == {"person": {"in": 1, "out": 1}}
            backlog = await log.read(log.cursor("webhook"))
    assert [each.id for each in backlog] == [cursor + 1, cursor + 2]


async def test_totals_go_on_once_a_store_that_was_missed_at_the_start_is_read(tmp_path, file):
    async with open_log(tmp_path) as log:
        log.publish("door", crossing(1))
    aside = file.rename(tmp_path / "aside")
    file.mkdir()
    async with open_log(tmp_path) as log:
        log.publish("door", crossing(2))
        file.rmdir()
        aside.rename(file)
        await log.save()
        assert (log.totals_at(GATE)["person"]["in"], log.since("door")) == (2, 1)


async def test_a_new_file_has_watched_only_the_time_whose_counts_it_has(tmp_path):
    async with open_log(tmp_path) as log:
        for second in range(3):
            log.note_watched([GATE], second, second + 1)
            saving = asyncio.create_task(log.save())
            await asyncio.sleep(0)
        await saving
        assert await watched(log) == [(0, 3)]
        for each in tmp_path.glob("events.*"):
            each.unlink()
        log.note_watched([GATE], 3, 4)
        await log.save()
        assert await watched(log) == [(3, 4)]


async def test_only_its_owner_can_read_the_store_in_any_folder(tmp_path):
    async with open_log(tmp_path):
        assert {each.stat().st_mode & 0o777 for each in tmp_path.glob("events.*")} == {0o600}


async def test_a_damaged_file_is_left_alone_and_events_wait_for_a_new_one(tmp_path, file, caplog):
    file.write_bytes(damaged := b"not SQLite" * 1000)
    async with open_log(tmp_path) as log:
        log.publish("door", event("alert", 5, rule="night"), b"jpeg")
        await log.save()
        told = await log.read(0)
        assert [each.type for each in told] == ["store_failed", "alert"]
        assert "not a database" in log.fault
        assert "Events cannot be saved" in caplog.text
        assert await log.picture(told[1].id) == b"jpeg"
        with pytest.raises(UnavailableError, match="cannot be read"):
            await stored(log)
        assert file.read_bytes() == damaged

        file.rename(tmp_path / "aside")
        await log.save()
        assert [each.type for each in await stored(log)] == [
            "store_failed",
            "alert",
            "store_recovered",
        ]
        assert (log.fault, await log.picture(told[1].id)) == (None, b"jpeg")


async def test_damage_that_only_a_report_meets_is_told_too(tmp_path, file, caplog):
    async with open_log(tmp_path) as log:
        for number in range(1500):
            log.publish("door", crossing(number))
    data = bytearray(file.read_bytes())
    page = data.index(b"doorcrossedperson") // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    file.write_bytes(data)
    async with open_log(tmp_path) as log:
        with pytest.raises(UnavailableError, match="malformed"):
            await stored(log)
        assert "malformed" in log.fault
        assert "is damaged" in caplog.text
        await log.save()
        assert [each.type for each in log.latest[None]] == ["store_failed"]


async def test_a_file_that_is_deleted_is_noticed_and_no_zone_goes_below_nobody(tmp_path):
    async with open_log(tmp_path) as log:
        log.publish("door", event("entered", 1, zone="till"))
        await log.save()
        for each in tmp_path.glob("events.*"):
            each.unlink()
        log.publish("door", event("exited", 2, zone="till"))
        await log.save()
        assert [each.type for each in await stored(log)][:2] == ["exited", "store_failed"]
    async with open_log(tmp_path) as log:
        assert log.totals_at(TILL) == {}


async def test_memory_is_bounded_while_the_store_fails(tmp_path, file, monkeypatch, caplog):
    monkeypatch.setattr(log_module, "MAX_UNSAVED", 5)
    file.mkdir()
    async with open_log(tmp_path) as log:
        for number in range(9):
            log.publish("door", crossing(number))
            log.note_watched([GATE], number, number + 1)
        assert len(await log.read(log.last_id - 9)) == 9
        file.rmdir()
        assert [each.time for each in await stored(log) if each.line] == [0, 1, 2, 3]
        log.note_watched([GATE], 9, 10)
        assert await watched(log) == [(0, 3), (9, 10)]
    assert "later ones are not kept" in caplog.text


async def test_old_rows_and_pictures_go_and_totals_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "SECONDS_BETWEEN_EXPIRIES", 0)
    now = time.time()
    async with open_log(tmp_path, keep_days=10, picture_days=2, max_picture_bytes=25) as log:
        for days in (12, 11, 9, 3, 1, 0.5, 0.1):
            log.publish("door", crossing(now - days * DAY))
            log.publish("door", event("alert", now - days * DAY), b"0123456789")
            log.note_watched([GATE], now - days * DAY, now - days * DAY + HOUR)
        await log.save()
        events = await stored(log)
        assert [round((now - each.time) / DAY, 1) for each in events[::2]] == [9, 3, 1, 0.5, 0.1]
        assert [bool(await log.picture(each.id)) for each in events[1::2]] == [0, 0, 0, 1, 1]
        rows = "SELECT (SELECT count(*) FROM counts), (SELECT count(*) FROM watched)"
        assert await log.query(lambda db: db.execute(rows).fetchone()) == (10, 5)
        log.settings = log.settings.model_copy(update={"picture_days": 0.3})
        await log.save()
        assert [bool(await log.picture(each.id)) for each in events[-3::2]] == [0, 1]
    async with open_log(tmp_path) as log:
        assert log.totals_at(GATE)["person"]["in"] == 7


async def test_an_hour_expires_alone_even_if_the_clock_went_back_into_it(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "SECONDS_BETWEEN_EXPIRIES", 0)
    now = time.time() // 1
    async with open_log(tmp_path, keep_days=1) as log:
        for moment in (now - 3 * DAY, now, now - 3 * DAY):
            log.publish("door", event("alert", moment), b"jpeg")
        log.note_watched([GATE], now - 3 * DAY, now)
        [(since, _)] = await watched(log)
        assert since > now - DAY - HOUR
        assert [each.time for each in await stored(log)] == [now]
        assert await log.picture(log.last_id) is None


async def test_a_write_that_is_repeated_counts_once(tmp_path):
    events = [crossing(1, id=1, camera="door")]
    with closing(store.Store(tmp_path)) as opened:
        for until in (2, 3):
            opened.write(store.Changes(events, watched={(GATE, 1): until}))
    async with open_log(tmp_path) as log:
        assert (log.totals_at(GATE)["person"]["in"], await watched(log)) == (1, [(1, 3)])


async def test_a_crash_ends_the_stay_in_the_zone_that_was_not_exited(tmp_path):
    async with open_log(tmp_path) as log:
        for kind, zone in ("entered", "till"), ("entered", "shop"), ("exited", "till"):
            log.publish("door", event(kind, 1, zone=zone))
    async with open_log(tmp_path) as log:
        assert [each.zone for each in (await stored(log))[3:]] == ["shop"]


async def test_what_one_write_leaves_over_is_not_told_yet(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "MAX_WRITTEN_AT_ONCE", 2)
    async with open_log(tmp_path) as log:
        before = log.last_id
        for number in range(50):
            log.publish("door", crossing(number))
        assert len(await log.read(before)) == 2


async def test_only_so_many_pictures_wait_for_the_store(tmp_path, file, monkeypatch):
    monkeypatch.setattr(log_module, "MAX_UNSAVED_PICTURES", 1)
    file.mkdir()
    async with open_log(tmp_path) as log:
        for _ in range(2):
            log.publish("door", event("alert", 1), b"jpeg")
        file.rmdir()
        alerts = [each for each in await stored(log) if each.picture]
        assert [await log.picture(each.id) for each in alerts] == [b"jpeg", None]


async def test_a_camera_has_not_watched_while_it_was_late_or_slow(tmp_path):
    settings = CameraSettings(url="missing.mp4", lines={"gate": [[0, 0], [1, 1]]})
    async with open_log(tmp_path) as log:
        watcher = Watcher("door", settings, None, log)
        for second in (1, 2, 3, 5, 6, 7, 8, 9, 8.5):
            watcher.scene.pace.is_slow = second == 7
            watcher._note_watched(second)
        assert await watched(log) == [(1, 3), (5, 6), (7, 9)]


async def test_a_write_that_hangs_is_told_and_events_still_go_out(tmp_path, file, monkeypatch):
    monkeypatch.setattr(log_module, "SECONDS_UNTIL_STUCK", 0.01)
    async with open_log(tmp_path) as log:
        with closing(sqlite3.connect(file)) as other:
            other.execute("BEGIN IMMEDIATE")
            log.publish("door", crossing(1))
            told = await asyncio.wait_for(log.read(log.last_id), 30)
        assert [each.type for each in told] == ["crossed", "store_failed"]


@pytest.mark.parametrize("script", RELEASED, ids=lambda path: path.stem)
@pytest.mark.parametrize("later", [(), ("ALTER TABLE events ADD COLUMN speed REAL;",)])
async def test_a_released_file_opens_whole(tmp_path, file, monkeypatch, script, later):
    run_sql(file, script.read_text())
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, *later))
    async with open_log(tmp_path) as log:
        events = await stored(log)
        assert [each.type for each in events] == [
            "camera_up", "appeared", "crossed", "entered", "alert", "exited", "left", "camera_down",
        ]  # fmt: skip
        assert events[2] == crossing(1798866042.5, id=events[2].id, camera="door")
        assert log.totals_at(GATE) == {"person": {"in": 1, "out": 0}}
        assert (log.cursor("webhook"), log.fault) == (events[1].id, None)
        version = await log.query(lambda db: db.execute("PRAGMA user_version").fetchone())
        assert version == (len(schema.MIGRATIONS),)


def test_todays_format_has_its_sample():
    assert [each.stem for each in RELEASED][-1] == f"format-{len(schema.MIGRATIONS)}"


async def test_a_migration_that_fails_changes_nothing(tmp_path, file, monkeypatch):
    run_sql(file, RELEASED[0].read_text())
    before = file.read_bytes()
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "DROP TABLE events; oops;"))
    async with open_log(tmp_path) as log:
        assert "oops" in log.fault
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{RELEASED[0].read_text()} PRAGMA user_version = 99;", "from a newer"),
        ("CREATE TABLE mine (a);", "another program's"),
    ],
    ids=["newer", "foreign"],
)
async def test_a_file_that_is_not_ours_to_write_stops_start_up(tmp_path, file, script, cause):
    run_sql(file, script)
    before = file.read_bytes()
    with pytest.raises(OptionError, match=cause):
        async with open_log(tmp_path):
            pass
    assert file.read_bytes() == before
