"""Cameras that are ordinary, but not like the others."""

import errno
import io
import time
from contextlib import closing
from itertools import chain, islice, repeat
from types import SimpleNamespace

import av
import httpx
import numpy as np
import pytest

from lookonce_loadtest import servers
from lookonce_loadtest.cameras.rtsp import Feed, rtsp_server
from lookonce_models.errors import CameraLostError, ImageError, TooLargeError
from lookonce_models.video import mjpeg, reading
from lookonce_models.video.camera import Camera
from lookonce_models.video.reading import Video
from lookonce_models.video.web import fetch_picture
from tests.support import encoded, eventually, program
from tests.videos import write_video


def encode(path, codec="h264", settings="", count=120, **options):
    """A texture that slides by, so that each frame leans on the last. Returns the path."""
    texture = np.random.default_rng(0).integers(0, 255, (12, 60, 3), np.uint8)
    texture = texture.repeat(8, 0).repeat(8, 1)
    tuning = {"x264-params" if codec == "h264" else "x265-params": f"scenecut=0:{settings}"}
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, 15, tuning, width=128, height=96)
        for number in range(count):
            pixels = np.ascontiguousarray(texture[:, 2 * number : 2 * number + 128])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("every", [3, 37])
@pytest.mark.parametrize("suffix", [".ts", ".mp4"])
@pytest.mark.parametrize(
    ("codec", "settings"),
    [
        ("h264", "keyint=10:bframes=0"),
        ("h264", "keyint=10:bframes=3"),
        ("h264", "keyint=10:bframes=0:intra-refresh=1:ref=1"),
        ("h264", "keyint=10:bframes=3:b-adapt=0:open-gop=1"),
        ("hevc", "keyint=10:bframes=3:open-gop=1:log-level=none"),
        ("hevc", "keyint=10:bframes=0:open-gop=0:log-level=none"),
    ],
)
def test_skipping_packets_changes_no_look(tmp_path, codec, settings, suffix, every):
    path, pending, decoded = encode(tmp_path / f"a{suffix}", codec, settings), [], 0
    with Video(path, is_camera=True) as skipping, Video(path, is_camera=True) as plain:
        for number, (one, other) in enumerate(
            zip(skipping.packets(), plain.packets(), strict=True), 1
        ):
            pending, whole = skipping.needed([*pending, one]), plain.newest_frame([other], 0)
            if number % every == 0 and whole:
                assert np.array_equal(skipping.newest_frame(pending, 0).pixels(), whole.pixels())
                pending, decoded = [], decoded + len(pending)
    if every == 37 and "open-gop=1" not in settings and "refresh" not in settings:
        assert decoded < 90


def test_parameter_sets_that_are_sent_once_are_not_skipped(tmp_path):
    """The camera changes its size, and says so only once."""
    first = encode(tmp_path / "a.h264", settings="keyint=10:bframes=0", count=10).read_bytes()
    with av.open(str(tmp_path / "b.h264"), "w") as file:
        stream = file.add_stream("h264", 15, {"g": "5", "bf": "0"}, width=64, height=48)
        grey = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 99, np.uint8), "rgb24")
        for grey.pts in range(20):
            file.mux(stream.encode(grey))
        file.mux(stream.encode())
    units = (tmp_path / "b.h264").read_bytes().split(b"\0\0\1")
    later = [each for each in units[3:] if each[0] & 31 not in (7, 8)]
    (tmp_path / "c.h264").write_bytes(first + b"\0\0\1".join(units[:3] + later))
    with Video(tmp_path / "c.h264", is_camera=True) as video:
        pending = []
        for packet in video.packets():
            pending = video.needed([*pending, packet])
        pixels = video.newest_frame(pending, 0).pixels()
    assert (len(pending), pixels.shape, abs(pixels.mean() - 99) < 3) == (6, (48, 64, 3), True)


def test_a_bare_stream_stands_in_for_a_camera_at_its_own_speed(tmp_path):
    with Camera(encode(tmp_path / "a.h264", count=60), 5) as camera:
        began = time.monotonic()
        eventually(lambda: camera.received >= 10)
        assert camera.received <= 15 * (time.monotonic() - began) + 5


def test_rtsp_that_offers_only_udp_comes_up(there_and_back):
    program("mediamtx")
    port = servers.free_port() // 2 * 2
    ports = {"rtpAddress": f"127.0.0.1:{port}", "rtcpAddress": f"127.0.0.1:{port + 1}"}
    with (
        rtsp_server(rtspTransports=["udp"], **ports) as url,
        closing(Feed(f"{url}/a", there_and_back, transport="udp")),
        Video(f"{url}/a") as video,
    ):
        assert len(list(islice(video.packets(), 3))) == 3


def test_rtsp_that_states_a_length_is_live(there_and_back, monkeypatch):
    monkeypatch.setattr(reading, "_open", lambda *_: av.open(str(there_and_back)))
    with Video("rtsp://127.0.0.1/a") as video:
        assert (video.seconds, video.is_live, video.needs_pacing) == (9, True, False)


def test_hls_is_looked_at_all_through_each_segment(http_camera, tmp_path):
    hls = {"hls_time": "1", "hls_flags": "omit_endlist"}
    encode(tmp_path / "a.m3u8", settings="keyint=15:bframes=0", count=45, **hls)
    http_camera.files = {each.name: each.read_bytes() for each in tmp_path.iterdir()}
    http_camera.login, times = "Digest", []
    with Camera(f"{http_camera.url_with_login}/files/a.m3u8", 5) as camera:
        while len(times) < 5:
            times.append(camera.look(5).time)
            time.sleep(0.1)
    assert times == sorted(set(times))


@pytest.mark.parametrize(
    "head",
    [
        b"--x\r\nContent-Type: image/jpg\r\nContent-Length: LENGTH\r\n\r\n",
        b"\r\n--other\r\ncontent-type: image/jpeg\r\n\r\n",
        b"--x\n\n",
        b"--x\r\nDate: today\r\nCache-Control: no-cache\r\nContent-Type: image/jpeg\r\n\r\n",
    ],
)
def test_mjpeg_is_read_whatever_its_parts_say(http_camera, cat, head):
    part = head.replace(b"LENGTH", b"%d" % len(jpeg := encoded(cat))) + jpeg
    http_camera.files["a"] = lambda: ("multipart/x-mixed-replace; boundary=x", repeat(part, 50))
    with Video(f"{http_camera.url}/files/a") as video:
        assert [bytes(each).strip() for each in islice(video.packets(), 3)] == [jpeg] * 3


def test_an_mjpeg_part_has_a_limit(http_camera, monkeypatch):
    monkeypatch.setattr(mjpeg, "MAX_PART_BYTES", 100_000)
    endless = chain([b"--x\r\n\r\n\xff\xd8\xff"], repeat(bytes(10_000), 100))
    http_camera.files["a"] = lambda: ("multipart/x-mixed-replace; boundary=x", endless)
    with pytest.raises(TooLargeError, match="over 100,000 bytes"):
        Video(f"{http_camera.url}/files/a")


def test_mjpeg_that_trickles_without_a_picture_ends(monkeypatch):
    monkeypatch.setattr(mjpeg, "monotonic", iter(range(100)).__next__)
    with pytest.raises(ImageError, match="no picture came"):
        list(mjpeg.tidied(repeat(b"--x\r\n\r\n", 50)))


def test_a_busy_page_does_not_take_a_snapshot_camera_down(http_camera, jpeg):
    picture, busy = ("image/jpeg", [jpeg]), ("text/html", [b"<p>Busy"])
    http_camera.files["a"] = chain([picture, busy, busy], repeat(picture)).__next__
    with Camera(f"{http_camera.url}/files/a", 20) as camera:
        eventually(lambda: camera.received >= 3)
        assert camera.look(60).pixels().shape == (500, 741, 3)


def test_a_camera_whose_frames_stop_decoding_is_reconnected(http_camera, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_SECONDS_UNDECODED", 0.3)
    old = encode(tmp_path / "a.h264", settings="bframes=0", count=60).read_bytes()
    new = encode(tmp_path / "a.hevc", "hevc", "bframes=0:log-level=none", count=30).read_bytes()
    # Slices whose parameter set never came, which is how an H.264 decoder sees H.265.
    unreadable = b"\0\0\1\x41\x98\x01\x23" * 3

    def slowly(chunk):
        for _ in range(500):
            yield chunk
            time.sleep(0.02)

    replies = iter([[], chain([old], slowly(unreadable)), [], slowly(new)])
    http_camera.files["a"] = lambda: ("video/x", next(replies))
    with Camera(f"{http_camera.url}/files/a", 5) as camera:
        with pytest.raises(CameraLostError, match="no frame could be decoded"):
            eventually(lambda: camera.look(0.1) and False, 20)
        assert eventually(lambda: camera.look(0.1), 20).pixels().shape == (96, 128, 3)


def test_tries_of_a_camera_share_the_authorities(http_camera, monkeypatch):
    fetch_picture(f"{http_camera.url}/snapshot")
    monkeypatch.delattr("ssl.create_default_context")
    with pytest.raises(AttributeError):
        httpx.Client()
    assert fetch_picture(f"{http_camera.url}/snapshot") == http_camera.jpeg


def test_a_macs_camera_is_given_a_rate_and_waited_for(there_and_back, monkeypatch):
    """A stand-in for avfoundation, which refuses FFmpeg's own rate, and never blocks."""
    file, waits = av.open(io.BytesIO(there_and_back.read_bytes())), [1, 2]

    def demux():
        if waits and waits.pop():
            raise av.BlockingIOError(errno.EAGAIN, "not yet")
        yield from file.demux()

    def open_device(_, format, container_options, **__):
        assert (format, container_options) == ("avfoundation", {"framerate": "30"})
        same = {name: getattr(file, name) for name in ("streams", "start_time", "format", "close")}
        return SimpleNamespace(demux=demux, duration=None, **same)

    monkeypatch.setattr(reading, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(av, "open", open_device)
    with Video(0) as video:
        assert len(list(video.packets())) == 135


def test_on_windows_a_server_with_mqtt_has_a_loop_that_can_watch_a_socket(rig, monkeypatch):
    monkeypatch.setattr("lookonce_server.process.serve.sys", SimpleNamespace(platform="win32"))
    config = rig(notify={"mqtt": "mqtt://127.0.0.1:1"}).server.config
    with closing(config.get_loop_factory()()) as loop:
        assert type(loop).__name__.endswith("SelectorEventLoop")


def test_a_file_that_starts_again_says_when(tmp_path):
    with Camera(
        write_video(tmp_path / "a.mp4", [np.zeros((64, 64, 3), np.uint8)] * 5), 5
    ) as camera:
        first = eventually(lambda: camera.look(1)).time
        assert camera.began_at <= first
        eventually(lambda: camera.look(1) and camera.began_at > first)
