"""Cameras on a machine that cannot give each all of its looks."""

import asyncio
import time

from lookonce_server.cameras.turns import Turns
from tests.support import eventually, metric


def test_urgent_frames_go_first_but_the_others_still_get_turns():
    async def order():
        turns, served = Turns(1), []

        async def look(name):
            async with turns.take(is_urgent=name == "!"):
                await asyncio.sleep(0)
                served.append(name)

        async with turns.take(is_urgent=False):
            tasks = [asyncio.create_task(look(name)) for name in "xab!!!!!!"]
            await asyncio.sleep(0)
            tasks[0].cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.wait_for(look("z"), 5)
        return "".join(served)

    assert asyncio.run(order()) == "!!!!a!!bz"


def test_a_camera_with_a_track_near_its_line_gets_more_looks(rig, http_camera, monkeypatch, caplog):
    monkeypatch.setattr("lookonce_models.watching.pace.SECONDS_MEASURED", 0.5)
    monkeypatch.setattr("lookonce_models.watching.tracking.MIN_SECONDS_AT_REST", 1000)
    camera = {"url": f"{http_camera.url}/mjpeg", "fps": 10, "skip_still": False}
    lines = {f"x{x}": [[x / 4, 0], [x / 4, 1]] for x in (1, 2, 3)}
    others = {f"other{number}": camera for number in range(7)}
    server = rig(cameras={"door": camera | {"lines": lines}} | others)
    backend, seconds = server.batcher.pipeline.backend, [0.05]
    run = backend.run
    backend.run = lambda inputs, **how: time.sleep(seconds[0] * len(inputs)) or run(inputs, **how)
    door, *idle = server.service.cameras.watchers

    eventually(lambda: all(each.scene.pace.is_slow for each in idle))
    before = [each.frames for each in (door, *idle)]
    eventually(lambda: door.frames >= before[0] + 10)
    assert max(each.frames - then for each, then in zip(idle, before[1:], strict=True)) <= 7
    state = server.http.get("/cameras").json()["cameras"][1]
    assert (state["up"], state["slow"]) == (True, True)
    assert "camera_slow" in [each["type"] for each in state["events"]]
    assert metric(server.http, "camera_slow", camera="other0") == 1
    assert "Camera other0 is slow, and may miss crossings: it gets" in caplog.text
