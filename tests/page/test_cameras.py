"""The Cameras view: the list, and one camera's picture, counts and events."""

import csv
import re
import time
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from lookonce_client.results import Event
from lookonce_loadtest import servers
from lookonce_loadtest.cameras import clips
from lookonce_loadtest.cameras.rtsp import Feed, rtsp_server
from lookonce_server.events.schema import Place
from lookonce_server.events.store import Changes, Store
from tests.cameras.conftest import person, wall  # noqa: F401
from tests.page.steps import draw, listed, open_camera, press, skip_time_until
from tests.support import eventually, metric, program

# Far from the browser's, with hours that begin at a quarter past its own.
ZONE = ZoneInfo("Asia/Kathmandu")
IS_PAINTED = (
    "(canvas) => canvas.getContext('2d').getImageData(canvas.width / 3, 9, 1, 1).data[3] > 99"
)


def table(page):
    return page.locator("#totals tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )


def readings(page, count):
    """What the chart says of its last bars, from each one's time of day on."""
    script = """(chart, count) => Array.from({ length: count }, () => {
      chart.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
      return reading.textContent.split("from ")[1];
    })"""
    return page.locator("#chart").evaluate(script, count)[::-1]


@pytest.fixture
def pacing(wall, person, tmp_path):  # noqa: F811
    places = clips.walk(0.38, 0.62, 1) + clips.walk(0.62, 0.38, 1)
    return clips.write_clip(tmp_path / "a.mp4", clips.film(wall, person, places))


def test_an_rtsp_camera_with_a_digest_login_from_its_card_to_its_alert(page, serve, pacing):
    program("mediamtx")
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "me", "pass": "hunter2", "permissions": [{"action": "read"}]},
    ]
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with (
        rtsp_server(authInternalUsers=users, rtspAuthMethods=["digest"]) as url,
        closing(Feed(f"{url}/a", pacing)),
    ):
        door = {"url": f"{url.replace('//', '//me:hunter2@')}/a", "classes": ["person"]}
        cameras = {"tür": door, "yard": f"{url.replace('//', '//me:wrong@')}/a"}
        alerts = {"<i>night": {"camera": "tür"}}
        server = serve(models=["default"], api_key="secret", cameras=cameras, alerts=alerts)
        page.goto(server.url)
        page.get_by_label("API key", exact=True).fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("article").last).to_contain_text(re.compile("Down.*password", re.S))
        page.get_by_role("link", name="tür").click()
        page.reload()
        expect(page.locator("#camera-name")).to_have_text("tür")
        expect(page.locator("#camera-badge")).to_be_hidden()
        eventually(lambda: page.locator("#camera-canvas").evaluate(IS_PAINTED))

        draw(page, "line", (0.5, 0.01), (0.5, 0.99))
        press(page, "Save")
        expect(page.locator("#totals")).to_contain_text(re.compile(r"line1 \(line\)person"))
        expect(page.locator("#history")).to_contain_text(re.compile(r"person #\d+ crossed line1"))
        page.get_by_role("button", name="<i>night: person").first.click()
        expect(page.locator("#enlarged")).to_have_js_property("naturalWidth", 640)
        server.stop()
    assert not re.search("hunter2|wrong", page.content())
    assert all(url.startswith(server.url) and "secret" not in url for url in requested)


def test_twelve_cameras_on_a_phone_with_a_link_that_turns_slow(page, serve, door, tmp_path):
    cameras = {f"door-{number}": door | {"fps": 1} for number in range(11)}
    page.set_viewport_size({"width": 390, "height": 664})
    asked = []
    page.on("request", lambda request: asked.extend(re.findall(r"([\w-]+)/snapshot", request.url)))
    page.clock.install(time=time.time())
    page.goto(serve(cameras=cameras | {"Yard": str(tmp_path / "missing.mp4")}).url)
    cards = page.locator("article")
    expect(cards.first).to_contain_text("<b>till1 in, 0 out")
    expect(cards.first).to_contain_text("Today, ")
    assert cards.first.bounding_box()["y"] < 150
    assert cards.last.bounding_box()["y"] < 1400
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    eventually(lambda: cards.nth(3).locator("canvas").evaluate(IS_PAINTED))
    assert "door-10" not in asked
    for text, names in {" R-1": ["door-1", "door-10"], "ya": ["Yard"], "down": ["Yard"]}.items():
        page.get_by_label("Search the cameras").fill(text)
        expect(cards.get_by_role("link")).to_have_text(names)
    page.get_by_label("Search the cameras").fill("none")
    expect(page.get_by_text("No camera matches")).to_be_visible()

    open_camera(page, page.url.rstrip("/"), "door-10")
    asked[:], began = [], time.monotonic()
    page.wait_for_timeout(800)
    assert len(asked) <= 2 + 2 * (time.monotonic() - began), "about a picture for each look"

    page.get_by_label("All cameras").click()
    page.get_by_label("Search the cameras").fill("")
    page.route(re.compile("cameras|counts"), lambda route: None)
    skip_time_until(page, page.locator("#cameras-notice"), "What you see")
    expect(page.get_by_role("alert")).to_contain_text(
        "Waiting for the server. What you see is from"
    )
    expect(cards.first).to_contain_text(re.compile("No news.*1 in, 0 out", re.S))


@pytest.fixture
def yesterday(tmp_path):
    """Its start. The gate was watched from 08:00 to 10:30, and 9 o'clock was busy."""
    start = datetime.now(ZONE).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(1)
    times = [start.timestamp() + 3600 * hours for hours in (8, 9, 10.5)]
    crossings = [("dog", "in")] * 8 + [("dog", "out")] * 2 + [("cat", "in")] * 4
    at_gate = {"camera": "door", "type": "crossed", "line": "gate"}
    events = [
        Event(id=id, time=times[1] + id, track_id=id, label=label, direction=way, **at_gate)
        for id, (label, way) in enumerate(crossings, 1)
    ]
    alert = Event(id=20, time=times[1] + 20, camera="door", type="alert", rule="old", label="cat")
    (tmp_path / "data").mkdir()
    with closing(Store(tmp_path / "data")) as store:
        watched = {(Place("door", "line", "gate"), times[0]): times[2]}
        store.write(Changes([*events, alert], watched=watched))
    return start


def test_counts_say_their_period_and_what_was_not_watched(page, serve, door, yesterday):
    server = serve(cameras={"door": door}, timezone=str(ZONE))
    page.clock.install(time=time.time() + 3 * 86_400)  # A device whose clock is wrong.
    page.goto(f"{server.url}/#cameras/door")
    eventually(lambda: ["<b>till (zone)", "dog", "1", "0"] in [row[:4] for row in table(page)])
    press(page, "Yesterday")
    day = f"{yesterday:%a} {yesterday.day} {yesterday:%b}"
    expect(page.locator("#period")).to_have_text(re.compile(f"{day}t?, 00:00 to 24:00 .Asia.Kath"))
    assert table(page) == [
        ["gate (line)", "all", "12", "2", "10%"],
        ["", "cat", "4", "0", ""],
        ["", "dog", "8", "2", ""],
        ["<b>till (zone)", "–", "–", "–", "0%"],
    ]
    hatched, (ins, outs) = (
        page.locator(kind).evaluate_all(f"bars => bars.map((bar) => bar.{side}.baseVal.value)")
        for kind, side in [("#plot .unwatched", "width"), ("#plot :is(.in, .out)", "height")]
    )
    assert sum(hatched) / hatched[0] == pytest.approx(21.5)
    assert ins / outs == pytest.approx(6)

    page.get_by_label("The chart's class").select_option("cat")
    assert readings(page, 24)[7:11] == [
        "07:00: not watched",
        "08:00: 0 in, 0 out",
        "09:00: 4 in, 0 out",
        "10:00: 0 in, 0 out, 50% watched",
    ]

    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == f"door-{yesterday.date()}-by-hour.csv"
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert sum(int(row["in"]) for row in rows) == 12

    for period, total in {"7 days": "12", "Last hour": "0", "30 days": "12"}.items():
        press(page, period)
        expect(page.locator("#totals td").nth(1)).to_have_text(total)


def test_the_day_on_which_the_clocks_went_back(page, serve, door):
    def on_the_next_day(route):
        route.fulfill(headers={"Date": "Mon, 28 Oct 2024 12:00:00 GMT", "X-Models-Revision": "a"})

    def up_to_that_day(route):
        route.continue_(url=f"{route.request.url}&to=2024-10-29")

    page.route("**/healthz", on_the_next_day)
    page.route(re.compile(r"counts\?(?!.*&to=)"), up_to_that_day)
    open_camera(page, serve(cameras={"door": door}, timezone="Europe/Berlin").url)
    press(page, "Yesterday")
    expect(page.locator("#period")).to_have_text(
        "Sun 27 Oct, 00:00 to 24:00 (Europe/Berlin), across a change of the clocks"
    )
    hours = [reading.removesuffix(": not watched") for reading in readings(page, 25)]
    assert hours[1:4] == ["01:00 (UTC+02:00)", "02:00 (UTC+02:00)", "02:00 (UTC+01:00)"]
    expect(page.locator("#plot .time")).to_have_text([f"{hour:02}:00" for hour in range(0, 24, 3)])
    press(page, "7 days")
    page.select_option("#chart-step", "hour")
    expect(page.locator("#plot .unwatched")).to_have_count(7 * 24 + 1)
    expect(page.locator("#plot .time")).to_have_text([f"{day} Oct" for day in range(22, 29)])


def test_events_come_in_pages_and_by_kind(page, serve, door, yesterday):
    page.goto(f"{serve(cameras={'door': door}, timezone=str(ZONE)).url}/#cameras/door")
    expect(page.locator("#alerts li")).to_contain_text(["No longer kept"])
    events = page.locator("#history li")
    page.get_by_label("Kinds of event").select_option("Counts")
    expect(events.first).to_contain_text("dog #1 entered <b>till")
    press(page, "Older")
    expect(events).to_have_count(5)
    expect(events.last).to_have_text(re.compile(rf"crossed gate \(in\){yesterday.day} .*09:00:01"))
    expect(page.get_by_role("button", name="Older")).to_be_disabled()
    page.get_by_label("Kinds of event").select_option("Faults")
    expect(events.last).to_contain_text("camera up")


def test_counts_and_unsaved_shapes_outlast_a_restart(page, serve, door):
    keys = {"cameras": {"door": door}, "port": servers.free_port()}
    first = serve(**keys)
    page.goto(f"{first.url}/#cameras/door")
    expect(page.locator("#shapes")).to_contain_text("1 dog now")
    expect(page.locator("#totals")).to_contain_text("dog1")
    first.stop()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("does not answer.*is from \\d"))
    expect(page.locator("#camera-status")).to_have_text("No news")
    expect(page.locator("#camera-stage")).to_contain_class("stopped")
    expect(page.locator("#shapes")).not_to_contain_text("now")
    expect(page.locator("#totals")).to_contain_text("dog1")
    draw(page, "line", (0.25, 0.2), (0.25, 0.8))
    for button, words in {"Save": "Not saved", "Download CSV": "Not downloaded"}.items():
        press(page, button)
        expect(page.get_by_text(f"{words}. The server did not answer.")).to_be_visible()
    serve(**keys)
    expect(page.locator("#camera-badge")).to_be_hidden()
    expect(page.locator("#totals")).to_contain_text("dog21")
    expect(page.get_by_text("does not answer").locator("visible=true")).to_have_count(0)
    press(page, "Save")
    expect(page.locator("#save-outcome")).to_have_text("Saved.")


def test_faults_of_the_store_and_the_file_are_shown_in_any_time_zone(page, serve, door, config):
    def with_faults(route):
        changes = {"store_fault": "the disk is full", "timezone": "local"}
        listing = server.http.get("/cameras").json() | changes
        listing["cameras"][0] |= {"up": False, "detail": None}
        route.fulfill(json=listing)

    server = serve(cameras={"door": door})
    page.route("**/cameras", with_faults)
    page.goto(f"{server.url}/#cameras/%")
    expect(page.locator("#camera-status")).to_have_text("Not found")
    page.get_by_label("All cameras").click()
    expect(page.locator("article")).to_contain_text(re.compile("Connecting.*1 in, 0 out", re.S))
    expect(page.locator("#list-title")).to_have_text("1 camera")
    config.write_text("camras: {}")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("disk is full.*camras", re.S))
    page.route("**/counts?*", lambda route: route.fulfill(json={"rows": []}))
    page.get_by_role("link", name="door").click()
    expect(page.locator("#period")).to_have_text("No counts are stored.")


def test_the_two_views_share_nothing(page, serve, door, photos):
    server = serve(cameras={"door": door})
    page.goto(f"{server.url}/#cameras/door")
    expect(page.locator("#shapes li")).to_have_count(2)
    page.set_input_files("#file", photos / "cat.jpg")
    expect(listed(page)).to_have_count(3)
    expect(page.locator(".shapes:visible li")).to_have_count(0)
    press(page, "Start camera")
    eventually(lambda: metric(server.http, "open_streams") == 1)
    page.get_by_role("link", name="Cameras", exact=True).click()
    expect(page.locator("#camera")).to_have_text("Start camera")
    eventually(lambda: metric(server.http, "open_streams") == 0)
