"""Cameras and counts through `lookonce detect`, `Detector.stream` and `/stream`."""

import json
import shutil
import signal
import subprocess
import sys
import time
import wave
from collections import Counter
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest
from PIL import Image

from lookonce import Client
from lookonce_loadtest.cameras.rtsp import Feed
from lookonce_models import watching
from lookonce_models.errors import ImageError, OptionError
from tests.support import cli
from tests.videos import frames_of, pixels_of, write_video

GATE = {"gate": [[0.5, 0], [0.5, 1]]}


@contextmanager
def detecting(*arguments):
    command = [sys.executable, "-m", "lookonce", "detect", "--json", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, map(json.loads, process.stdout)
        finally:
            process.kill()


def test_a_file_a_stream_and_python_count_alike(there_and_back, detector, server):
    table = cli(
        "detect", there_and_back, "--classes", "person", "--line", "gate=0.5,0,0.5,1"
    ).stdout
    crossings = [line.split(" s, ")[1] for line in table.splitlines() if "crossed" in line]
    assert crossings == [
        "person #1 crossed gate in: 1 in, 0 out",
        "person #1 crossed gate out: 1 in, 1 out",
    ]
    with Client(server.url) as client:
        frames = islice(pixels_of(there_and_back), 0, None, 2)
        streamed = list(client.stream(frames, lines=GATE, classes="person"))
    for results in (streamed, list(detector.stream(there_and_back, lines=GATE, classes="person"))):
        assert results[-1].lines == {"gate": {"in": 1, "out": 1}}
        assert [event.direction for each in results for event in each.events if event.line] == [
            "in",
            "out",
        ]


def test_detect_looks_at_fps_and_ends_with_its_totals(there_and_back):
    flags = ["--fps", 5, "--line", "gate=0.5,0,0.5,1:person", "--zone", "bay=0,0,1,0,1,1:cat,dog"]
    *rows, gate, bay = cli("detect", there_and_back, *flags).stdout.splitlines()
    numbers = {int(row.split()[0].rpartition(":")[2]) for row in rows[1:]}
    assert numbers == set(range(0, 135, 3))
    assert gate.endswith("  total gate: 1 in, 1 out (person 1 in, 1 out)")
    assert bay.endswith("  total bay: 0 in, 0 out")


@pytest.mark.parametrize(
    ("classes", "cause"),
    [("person", "gate counts car, which `classes` leaves out"), ("x", "no class 'x'")],
)
def test_a_lines_class_must_be_one_that_is_detected(detector, classes, cause):
    with pytest.raises(OptionError, match=cause):
        detector.stream(
            [], classes=classes, lines={"gate": {"points": GATE["gate"], "classes": "car"}}
        )


def test_a_stream_and_a_photo_take_ignore(server, jpeg, photos, free_model):
    everywhere = [[0, 0], [1, 0], [1, 1], [0, 1]]
    with Client(server.url) as client:
        [kept], [ignored] = (
            client.stream([jpeg], model="free", ignore=each) for each in ([], [everywhere])
        )
    assert (len(kept.detections), ignored.detections) == (3, [])
    flags = ["--model", free_model, "--ignore", "0,0,1,0,1,1,0,1"]
    assert cli("detect", photos / "cat.jpg", *flags).stdout.endswith("(nothing)\n")


def test_a_bare_stream_is_read_at_its_own_rate(shared, free_model):
    run = cli("detect", shared / "awkward/videos/raw.h264", "--json", "--model", free_model)
    times = [json.loads(line)["time"] for line in run.stdout.splitlines()]
    assert times == pytest.approx([number / 10 for number in range(40)])


def test_a_folders_videos_are_known_by_what_they_hold(tmp_path, free_model, jpeg):
    frames = np.zeros((3, 48, 64, 3), np.uint8)
    for name, codec in {"a.h264": "h264", "b.hevc": "hevc", "c.nut": "mpeg4"}.items():
        write_video(tmp_path / name, frames, codec=codec)
    shutil.copy(tmp_path / "a.h264", tmp_path / "recording")
    (tmp_path / "photo.jpg").write_bytes(jpeg)
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(80_000))
    Image.new("RGB", (8, 8)).save(tmp_path / "still.tga")
    others = {
        "notes.txt": b"Some words.\n" * 500,
        "a.srt": b"1\n00:00:01,000 --> 00:00:02,000\nHello\n",
        "list.ffconcat": b"ffconcat version 1.0\nfile c.nut\n",
        "with-a-depth-map": jpeg * 2,
        "blank.bin": bytes(4000),
        "empty": b"",
    }
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    run = cli("detect", tmp_path, "--json", "--model", free_model)
    seen = Counter(Path(json.loads(line)["source"]).name for line in run.stdout.splitlines())
    assert seen == {"a.h264": 3, "b.hevc": 3, "c.nut": 3, "recording": 3, "photo.jpg": 1}
    assert run.stderr == f"{tmp_path}: passed over 8 files that are no images or videos\n"
    assert run.exit_code == 0


def test_watching_and_a_cameras_settings_need_no_ffmpeg():
    names = [each.name for each in iter_modules(watching.__path__, "lookonce_models.watching.")]
    names += [f"lookonce_models.video.{each}" for each in ("locations", "certificates", "causes")]
    code = f"import sys, {', '.join(names)}; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_snapshot_url_is_a_picture_and_no_password_is_shown(http_camera, tmp_path):
    url = f"http://me:hunter2@{http_camera.address}"
    run = cli("detect", f"{url}/digest?pwd=hunter2", f"{url}/hunter2", "--json", "--out", tmp_path)
    [reply] = map(json.loads, run.stdout.splitlines())
    assert (reply["source"], "frame" in reply) == (f"{http_camera.url}#1", False)
    assert run.stderr == f"error: {http_camera.url}#2: it has nothing at that path (404)\n"
    assert Image.open(tmp_path / "stream.jpg").size == (741, 500)


def test_python_polls_a_snapshot_url_and_logs_none_of_it(detector, http_camera, caplog):
    caplog.set_level("INFO")
    with closing(detector.stream(f"{http_camera.url}/snapshot?pwd=hunter2", track=True)) as results:
        assert [each.detections[0].track_id for each in islice(results, 3)] == [None, 1, 1]
    assert caplog.text == ""


def test_a_slow_reader_gets_the_newest_frame(detector, http_camera):
    with closing(detector.stream(f"{http_camera.url}/mjpeg")) as results:
        first = next(results)
        time.sleep(1)
        woken, second = time.time(), next(results)
    assert second.time > (first.time + woken) / 2
    assert second.dropped > first.dropped


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_two_cameras_are_read_at_once_and_their_recordings_survive(
    rtsp, there_and_back, http_camera, free_model, tmp_path, ending
):
    (tmp_path / "stream.mp4").write_text("an earlier recording")
    url, seen = f"{rtsp}/shop", Counter()
    feed = Feed(url, there_and_back)
    with detecting(url, f"{http_camera.url}/mjpeg", "--model", free_model, "--out", tmp_path) as (
        process,
        replies,
    ):
        with closing(feed):
            while min(seen[rtsp], seen[http_camera.url]) < 35:
                seen[next(replies)["source"]] += 1
        if ending == signal.SIGTERM:
            assert process.stderr.readline().startswith(f"{rtsp} is lost, and will be tried again")
            returned = time.time()
            with closing(Feed(url, there_and_back)):
                assert any(each["source"] == rtsp and each["time"] > returned for each in replies)
        process.send_signal(ending)
        process.communicate()
    earlier, *recordings = sorted(tmp_path.iterdir(), key=lambda path: len(path.name))
    assert (earlier.read_text(), len(recordings)) == ("an earlier recording", 2)
    for path in recordings:
        frames = []
        with suppress(ImageError if ending == signal.SIGKILL else ()):
            frames.extend(frames_of(path))
        assert len(frames) >= (35 if ending == signal.SIGTERM else 10)
