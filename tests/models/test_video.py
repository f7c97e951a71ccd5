import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookonce_models.errors import ImageError, OptionError
from lookonce_models.video.locations import locate, public_name
from tests.support import cli
from tests.videos import frames_of, pixels_of, write_video

NOISE = list(np.random.default_rng(0).integers(256, size=(30, 64, 96, 3), dtype=np.uint8))
CONTAINERS = [
    ("a.mp4", "h264", {"movflags": "faststart"}),
    ("a.mkv", "h264", {}),
    ("a.flv", "h264", {}),
    ("a.avi", "mpeg4", {}),
]


@pytest.fixture(scope="module")
def picture(cat):
    return np.asarray(cat.resize((192, 128)))


def copy_of(path, model, *flags):
    run = cli("detect", path, "--out", path.parent / "out", "--json", "--model", model, *flags)
    assert run.exit_code == 0, run.stderr
    [copy] = (path.parent / "out").iterdir()
    return copy, [json.loads(line) for line in run.stdout.splitlines()]


def test_the_awkward_videos_are_whole_and_their_copies_play(shared, tmp_path, page, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shared / "awkward/videos/plain.mp4", "cam1-12:30.mp4")
    run = cli("detect", shared / "awkward/videos", "cam1-12:30.mp4", "--out", "out", "--json")
    replies = [json.loads(line) for line in run.stdout.splitlines()]
    counts = {Path(reply["source"]).stem: reply["frame"] + 1 for reply in replies}
    assert run.exit_code == 0
    longer = {"trimmed": 12, "vfr": 20, "parked-and-hidden": 120, "two-labels": 30, "raw": 40}
    assert counts == dict.fromkeys(counts, 4) | longer
    [mirrored, *_] = (reply for reply in replies if "mirrored" in reply["source"])
    assert "dog" in [each["label"] for each in mirrored["detections"]]

    page.route(
        "**/out/*", lambda route: route.fulfill(path=f"out/{route.request.url.split('/')[-1]}")
    )
    page.route(
        "http://127.0.0.1/",
        lambda route: route.fulfill(body="<video muted>", content_type="text/html"),
    )
    page.goto("http://127.0.0.1/")
    play = """async (url) => {
        const video = document.querySelector("video");
        video.src = url;
        const shown = new Promise((resolve) => video.requestVideoFrameCallback(resolve));
        await Promise.all([video.play(), shown]);
        return [video.videoWidth, video.videoHeight];
    }"""
    sizes = {
        name: page.evaluate(play, f"/out/{name}")
        for name in ("plain.mp4", "anamorphic.mp4", "odd.webm.mp4")
    }
    assert list(sizes.values()) == [[320, 240], [320, 240], [321, 241]]


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_every_turn_and_mirror_comes_upright(tmp_path, picture, degrees, flip):
    stored = np.rot90(picture[:, ::-1] if flip else picture, -degrees // 90)
    [frame] = frames_of(write_video(tmp_path / "a.mp4", [stored], turn=(degrees, flip)))
    assert np.abs(frame.pixels() - np.int16(picture)).mean() < 6
    assert np.corrcoef(frame.brightness().ravel(), picture[..., 1].ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("name", "codec", "options"), [*CONTAINERS, ("a.ts", "h264", {}), ("a.mpg", "mpeg2video", {})]
)
@pytest.mark.parametrize("sound", [0, 3])
def test_a_whole_file_gives_every_frame_with_its_time(tmp_path, name, codec, options, sound):
    path = write_video(tmp_path / name, NOISE, codec=codec, sound=sound, **options)
    times = np.array([frame.time for frame in frames_of(path)])
    np.testing.assert_allclose(times - times[0], np.arange(30) / 25, atol=0.045)
    assert 0 <= times[0] < 0.1


@pytest.mark.parametrize(("name", "codec", "options"), CONTAINERS)
@pytest.mark.parametrize("kept", [0.4, 0.75])
def test_a_cut_file_gives_its_frames_and_then_an_error(tmp_path, name, codec, options, kept):
    path, read = write_video(tmp_path / name, NOISE, codec=codec, **options), []
    path.write_bytes(path.read_bytes()[: round(kept * path.stat().st_size)])
    with pytest.raises(ImageError, match="cut short, after") as caught:
        read.extend(frames_of(path))
    assert f"after {len(read)} frames" in str(caught.value)
    assert read


def test_damage_midway_is_reported(tmp_path):
    path = write_video(tmp_path / "a.mp4", NOISE)
    data = path.read_bytes()
    third = len(data) // 3
    path.write_bytes(data[:third] + bytes(third) + data[2 * third :])
    with pytest.raises(ImageError, match="damaged"):
        list(frames_of(path))


def test_a_copy_keeps_the_times_shape_colours_and_sound(tmp_path, picture, free_model):
    times = [0, 0.03, 0.5, 0.55, 1.4]
    path = write_video(
        tmp_path / "a.mp4", [picture] * 5, times, sound=2, aspect=2, turn=(90, False)
    )
    copy, replies = copy_of(path, free_model, "--confidence", 1)
    assert [reply["time"] for reply in replies] == pytest.approx(times, abs=1e-3)
    frames = list(frames_of(copy))
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-3)
    assert frames[0].pixel_aspect == 0.5
    assert np.abs((frames[0].pixels() - np.int16(next(pixels_of(path)))).mean((0, 1))).max() < 3
    with av.open(str(copy)) as file:
        wave = np.hstack([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    assert len(wave) / 48_000 == pytest.approx(2, abs=0.06)
    assert np.abs(np.fft.rfft(wave[:48_000])).argmax() == round(44_100 / 16 / 2 / np.pi)


@given(
    st.text("@:/?#;&=%x1", max_size=6),
    st.sampled_from(
        ["admin:{}@camera.test:554/a", "camera.test/user=a_password={}", "me:x@camera.test?pwd={}"]
    ),
)
def test_no_part_of_a_password_is_shown(marks, form):
    name = public_name(locate("rtsp://" + form.format(f"S{marks}S{marks}S")))
    assert name in ("rtsp://camera.test:554", "rtsp://camera.test", "rtsp://")


@pytest.mark.parametrize("typo", ["admin:hunter2@cam/1", "rtsp:/admin:hunter2@cam/1"])
def test_a_mistyped_url_is_not_printed_as_a_files_name(typo):
    with pytest.raises(
        OptionError, match=r"^a camera's URL begins with its scheme, such as rtsp://$"
    ):
        locate(typo)


def test_a_device_that_is_not_plugged_in_is_still_a_device():
    assert (
        locate("/dev/v4l/by-id/door") == public_name("/dev/v4l/by-id/door") == "/dev/v4l/by-id/door"
    )
