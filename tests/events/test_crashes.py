import asyncio
import io
import json
import random
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from PIL import Image

from lookonce_loadtest import servers
from lookonce_server.events.schema import Place
from tests.cameras.test_same_events import REGIONS, write_follower
from tests.events.visits import open_log, stored
from tests.support import ROOT, eventually, metric
from tests.videos import write_video

ENDINGS = {"entered": "exited", "appeared": "left", "camera_up": "camera_down"}


def assert_whole(told, kept):
    """All that was told is kept, under rising ids, and all that began has ended."""
    ids = [each["id"] for each in told]
    assert ids == sorted(set(ids))
    by_id = {each["id"]: each for each in kept}
    assert [by_id.get(each) for each in ids] == told
    types = Counter(each["type"] for each in kept)
    assert [types[each] for each in ENDINGS] == [types[each] for each in ENDINGS.values()]
    return types


def what_is_kept(folder):
    async def read():
        async with open_log(folder) as log:
            events = [each.model_dump() for each in await stored(log)]
            return events, log

    return asyncio.run(read())


def test_many_kills_at_random_times_lose_nothing_that_was_told(tmp_path):
    command = [sys.executable, "-m", "tests.events.crashing", tmp_path, "80"]
    told = list(map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines()))
    kept, log = what_is_kept(tmp_path)
    types = assert_whole(told, kept)
    assert len(told) > 100
    assert log.totals_at(Place("door", "line", "gate"))["person"]["in"] == types["crossed"]
    ways = log.totals_at(Place("door", "zone", "till"))["person"]
    assert ways == {"in": types["entered"], "out": types["entered"]}


@pytest.fixture
def serve(tmp_path):
    """A server whose one object stays in the zone, and keeps crossing the line."""
    levels = [*np.linspace(0.38, 0.62, 20), *np.linspace(0.62, 0.38, 20)]
    frames = [np.full((64, 64, 3), round(255 * level), np.uint8) for level in levels]
    door = {"url": str(write_video(tmp_path / "a.mp4", frames)), "skip_still": False, **REGIONS}
    config = {
        "model": str(write_follower(tmp_path / "a.onnx", "a")),
        "device": "cpu",
        "data_dir": str(tmp_path / "data"),
        "access_log": False,
        "cameras": {"door": door | {"fps": 10}},
        "alerts": {"night": {"camera": "door", "zone": "middle"}},
    }
    (tmp_path / "a.yaml").write_text(yaml.dump(config))

    @contextmanager
    def start(*flags):
        flags += "--config", tmp_path / "a.yaml", "--data-dir", tmp_path / "data"
        with servers.lookonce(*flags) as server, httpx.Client(base_url=server.url) as http:
            http.timeout = 14  # A silent stream gets a comment every 15 s.
            yield server, http

    return start


def events_in(reply):
    with suppress(httpx.TransportError):
        yield from (json.loads(line[6:]) for line in reply.iter_lines() if line[:6] == "data: ")


def until(events, kind):
    for each in islice(events, 200):
        yield each
        if each["type"] == kind:
            return
    raise AssertionError(f"no {kind} came")


def door_of(http):
    return http.get("/cameras").json()["cameras"][0]


def test_a_real_server_goes_on_after_kills_and_ends_its_tracks_when_it_stops(serve, tmp_path):
    told, chance = [], random.Random(0)
    for ending in (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM):
        after = told[-1]["id"] if told else 0
        with serve() as (server, http), http.stream("GET", f"/events?after={after}") as reply:
            crossings = sum(each["type"] == "crossed" for each in told)
            assert sum(door_of(http)["lines"]["gate"].values()) >= crossings
            events = events_in(reply)
            told += [*until(events, "camera_up"), *until(events, "crossed")]
            time.sleep(chance.uniform(0, 0.5))
            server.signal_all(ending)
            told += events
    assert [each["type"] for each in told[-3:]] == ["exited", "left", "camera_down"]
    kept, _ = what_is_kept(tmp_path / "data")
    assert_whole(told, kept)
    assert [each["detail"] for each in kept if each["type"] == "camera_down"] == [
        *["the server stopped suddenly"] * 2,
        "the server stopped",
    ]
    assert told == kept


def test_a_full_disk_is_told_and_stops_nothing_and_loses_nothing(serve):
    with serve() as (server, http), http.stream("GET", "/events?after=0") as reply:
        told = list(until(events := events_in(reply), "crossed"))
        pid = server.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for limit, kind in ((20_000, "store_failed"), (resource.RLIM_INFINITY, "store_recovered")):
            for child in children:
                resource.prlimit(int(child), resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            told += [*until(events, kind), *until(events, "crossed")]
            is_failing = kind == "store_failed"
            assert metric(http, "store_failing") == is_failing
            assert bool(http.get("/cameras").json()["store_fault"]) == is_failing
        kept = http.get("/events/history?limit=1000").json()["events"]
        assert kept[::-1][: len(told)] == told
        assert "Events cannot be saved" in server.log.read_text()


def test_an_alerts_picture_and_all_reports_are_behind_the_key(serve):
    with serve("--api-key", "k") as (server, http):
        http.headers["X-API-Key"] = "k"
        [alert] = eventually(lambda: http.get("/events/history?type=alert").json()["events"])
        assert (alert["rule"], alert["zone"], alert["label"]) == ("night", "middle", "a")
        picture = np.asarray(Image.open(io.BytesIO(http.get(alert["picture"]).content)))
        # The model puts the box where the frame is bright, so only that very frame fits it.
        middle = (alert["box"]["x1"] + alert["box"]["x2"]) / 2
        assert picture[-4:, :4].mean() / 255 == pytest.approx(middle / 64, abs=0.02)
        for path in (alert["picture"], "counts", "counts.csv", "events/history"):
            assert httpx.get(f"{server.url}/{path}").status_code == 401
            assert httpx.get(f"{server.url}/{path}?api_key=k").is_success
        eventually(lambda: http.get("/counts?by=minute").json()["rows"][-1]["watched"] > 0)
