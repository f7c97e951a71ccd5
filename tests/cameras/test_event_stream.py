"""`GET /events`."""

import asyncio
import json
import re
import subprocess
from contextlib import closing, suppress
from itertools import islice, takewhile

import httpx
import pytest

from lookonce_loadtest.servers import free_port
from tests.cameras.receiving import Link, numbers_of, publish
from tests.deploy.test_nginx import CONFIGURATION
from tests.support import ROOT, eventually, program


@pytest.fixture
def quiet(rig, tmp_path):
    """A server whose cameras have said that they are down, and a way to add events."""
    missing = str(tmp_path / "missing.mp4")
    server = rig(cameras={"door": missing, "yard": missing}, max_streams=3)
    cameras = server.service.cameras
    eventually(lambda: all(cameras.events.latest.get(name) for name in ("door", "yard")))

    async def add(*args):
        publish(cameras.events, *args)
        await cameras.events.save()

    def run(job):
        asyncio.run_coroutine_threadsafe(job, cameras._saving.get_loop()).result()

    server.add = lambda *args: run(add(*args))
    server.stop_watching = lambda: run(cameras.stop_watching())
    return server


def data_of(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data"))


def test_a_client_that_had_no_event_resumes_from_the_store_and_gets_all_before_the_end(quiet):
    with quiet.http.stream("GET", "/events") as reply:
        fields = dict(line.split(": ") for line in takewhile(bool, reply.iter_lines()))
    assert fields["retry"] == "1000"
    quiet.add(range(2500))
    with quiet.http.stream("GET", "/events", headers={"Last-Event-ID": fields["id"]}) as reply:
        quiet.add([2500])
        quiet.stop_watching()
        assert numbers_of(data_of(reply.iter_lines())) == list(range(2501))


def test_a_client_chooses_cameras_and_types(quiet):
    with quiet.http.stream("GET", "/events?camera=yard&type=alert&type=store_failed") as reply:
        quiet.add([0], "door", "alert")
        quiet.add([1], "yard", "alert")
        quiet.add([2], None, "store_failed")
        quiet.add(range(3, 1003), "yard")
        lines = reply.iter_lines()
        assert numbers_of(islice(data_of(lines), 2)) == [1, 2]
        newest = f"id: {quiet.service.cameras.events.last_id}"
        assert list(islice(filter(bool, lines), 2))[1] == newest
    for query, status in {"camera=door,dor": 404, "type=alerts": 422, "after=x": 422}.items():
        assert quiet.http.get(f"/events?{query}").status_code == status
    eventually(lambda: quiet.service.event_streams.used == 0)


def test_clients_of_the_events_leave_the_streams_their_places(rig, jpeg):
    server = rig(max_streams=1)
    with server.http.stream("GET", "/events"), server.stream() as stream:
        stream.send(jpeg)
        assert json.loads(stream.recv(60))["frame"] == 0


def test_a_browser_behind_the_documented_nginx_outlives_an_absent_server(quiet, page, tmp_path):
    [location] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
    kinds, port = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"), free_port()

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/vision/healthz").is_success

    with closing(Link(quiet.address[1])) as link:
        (tmp_path / "nginx.conf").write_text(
            CONFIGURATION.format(
                temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
                port=port,
                location=location.replace(":8000", f":{link.port}"),
            )
        )
        with subprocess.Popen([program("nginx"), "-p", tmp_path, "-c", "nginx.conf"]) as nginx:
            try:
                eventually(is_up)
                page.goto(f"http://127.0.0.1:{port}/vision/healthz")
                page.evaluate(
                    """() => {
                        Object.assign(window, {got: [], errors: 0});
                        window.source = new EventSource("events?camera=door");
                        source.onmessage = ({data}) => got.push(JSON.parse(data).track_id);
                        source.onerror = () => errors++;
                    }"""
                )
                eventually(lambda: page.evaluate("source.readyState") == 1)
                page.evaluate("fetch('healthz').then(() => null)")  # By now it has its first id.
                link.target = None
                link.cut(link.near, link.far)
                quiet.add([0, 1])
                quiet.add([2], "yard")
                eventually(lambda: page.evaluate("errors") >= 2)
                assert page.evaluate("source.readyState != source.CLOSED")
                link.target = quiet.address[1]
                quiet.add([3])
                eventually(lambda: 3 in page.evaluate("got"))
                assert page.evaluate("got") == [0, 1, 3]
            finally:
                nginx.terminate()
