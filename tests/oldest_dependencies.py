"""Run by `.ci/oldest`, which makes the environment that the server runs in."""

import os
import sys

import httpx
import numpy as np

from lookonce import Client
from lookonce_loadtest import servers
from tests.support import assert_same_object, cli_process, encoded, eventually
from tests.videos import write_video


def test_the_oldest_allowed_libraries_serve(monkeypatch, motorcycle, jpeg, expected, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [np.asarray(motorcycle)[:, :740]] * 5, sound=0.2)
    files = [encoded(motorcycle, kind) for kind in ("PNG", "WEBP", "AVIF", "TIFF")]
    monkeypatch.setattr(sys, "executable", os.environ["LOOKONCE_OLDEST_PYTHON"])
    with servers.lookonce("--camera", f"door={clip}", env={"LOOKONCE_MAX_BATCH": "3"}) as server:
        with Client(server.url) as client:
            for result in [*client.detect_many([jpeg, *files]), *client.stream([jpeg])]:
                assert_same_object(result, expected)
        with httpx.Client(base_url=server.url) as http:
            assert http.post("/detect", files={"image": jpeg}).is_success
            assert http.get("/models").json()["models"][0]["max_batch"] == 3
            assert eventually(lambda: http.get("/cameras/door/snapshot.jpg").is_success)
            with http.stream("GET", "/events?after=0") as reply:
                assert "camera_up" in next(each for each in reply.iter_lines() if "data:" in each)
            assert all(http.get(path).is_success for path in ("/", "/metrics", "/openapi.json"))
        run = cli_process("detect", clip, "--out", tmp_path / "out", "--server", server.url)
        assert (run.returncode, "motorbike" in run.stdout) == (0, True), run.stderr
