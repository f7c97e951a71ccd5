import base64
import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from lookonce_loadtest import servers
from tests.page.steps import (
    drawn_texts,
    expect_live,
    expect_stopped,
    listed,
    open_photo,
    skip_time_until,
    start_camera,
)
from tests.support import encoded, eventually, exif, iou, metric, stored_as
from tests.videos import write_video

FILLS_THE_CANVAS = """drawn.place && Math.abs(
  Math.min(canvas.clientWidth - drawn.place[2], canvas.clientHeight - drawn.place[3])) < 1"""


def test_the_camera_is_streamed_and_its_person_drawn(page, server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    start_camera(page, server.url)
    eventually(lambda: page.evaluate("drawn.frames") > 3)
    drawn_texts(page, lambda texts: any(text.startswith("person ") for text in texts))
    expect(page.locator("#objects")).to_contain_text("person")
    expect(page.locator("#devices option")).to_have_count(1)
    assert all(url.startswith(server.url) for url in requested)
    page.get_by_role("button", name="Stop camera").click()
    expect_stopped(page)


def test_boxes_stay_on_their_object_at_any_window_size(page, server, photos, expected):
    open_photo(page, server.url, photos / "motorbike.jpg")
    expect_live(page)
    for width, height in [(1200, 800), (1500, 500), (375, 700)]:
        page.set_viewport_size({"width": width, "height": height})
        eventually(lambda: page.evaluate(FILLS_THE_CANVAS))
        drawn = page.evaluate("drawn")
        x, y, across, down = (side * 741 / drawn["place"][2] for side in drawn["boxes"][-1])
        assert iou([x, y, x + across, y + down], expected.detections[0].box.xyxy) > 0.9
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_controls_work_from_the_keyboard_after_the_file_is_gone(page, server, jpeg, tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(jpeg)
    open_photo(page, server.url, path)
    expect_live(page)
    path.rename(tmp_path / "b.jpg")
    page.select_option("#models", "free")
    drawn_texts(page, lambda texts: len(texts) == 3)
    page.locator("summary").press("Enter")
    page.get_by_label("dog", exact=True).press("Space")
    drawn_texts(page, lambda texts: texts == ["dog 90%"])
    page.locator("#confidence").press("End")
    drawn_texts(page, lambda texts: not texts)
    page.get_by_label("Show the grid").press("Space")
    assert drawn_texts(page, lambda texts: len(texts) == 2).count("90%") == 1
    page.get_by_role("button", name="Clear").press("Enter")
    assert drawn_texts(page, lambda texts: len(texts) == 2 * 49).count("90%") == 3


def test_a_dropped_folder_is_named_and_a_photo_can_be_dropped_or_pasted(page, server, photos, jpeg):
    page.goto(server.url)
    session = page.context.new_cdp_session(page)
    for path, words in {
        photos: f"{photos.name}. If it is a folder",
        photos / "cat.jpg": "cat",
    }.items():
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            event = {"type": kind, "x": 300, "y": 300, "data": data}
            session.send("Input.dispatchDragEvent", event)
        expect(page.locator("#notice, #objects").filter(has_text=words)).to_be_visible()
    page.evaluate(
        """(text) => {
          const clipboardData = new DataTransfer();
          const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
          clipboardData.items.add(new File([bytes], "a.jpg", { type: "image/jpeg" }));
          dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        base64.b64encode(jpeg).decode(),
    )
    expect(page.locator("#objects")).to_contain_text("motorbike")


def test_a_camera_that_cannot_start_is_explained(page, server):
    page.context.clear_permissions()
    page.context.grant_permissions([])
    for host, cause in {"127.0.0.1": "was refused", "insecure.test": "https"}.items():
        start_camera(page, server.url.replace("127.0.0.1", host))
        expect(page.get_by_role("alert")).to_contain_text(cause)


def test_it_asks_for_the_key_and_reconnects(page, rig, photos):
    port = servers.free_port()
    first = rig(api_key="kéy", port=port)
    open_photo(page, first.url, photos / "cat.jpg")
    for key, then in [("wrong", "That key was not accepted"), ("kéy ", "dog")]:
        page.get_by_label("API key", exact=True).fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#key-hint, #objects").filter(has_text=then)).to_be_visible()
    first.stop()
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect_stopped(page)
    rig(api_key="kéy", port=port, models=("default",))
    expect(page.locator("#objects")).to_contain_text("cat")


def test_a_still_is_upright_and_has_the_objects_of_a_post(page, server, http, motorcycle):
    page.goto(server.url)
    small = motorcycle.resize((444, 300))
    turned = [encoded(stored_as(small, 6), kind, exif=exif(6)) for kind in ("JPEG", "WEBP")]
    for data in [*turned, encoded(small, "HEIF"), encoded(small, "TIFF")]:
        posted = http.post("/detect", content=data).json()["detections"]
        with page.expect_response("**/detect?*") as reply:
            page.set_input_files(
                "#file", {"name": "a", "mimeType": "application/octet-stream", "buffer": data}
            )
        assert reply.value.json()["detections"][: len(posted)] == posted
        expect(listed(page)).to_have_text([each["label"] for each in posted])
        *_, width, height = page.evaluate("drawn.place")
        assert width / height == pytest.approx(444 / 300)


def test_a_bad_photo_or_video_is_named_and_clears_the_old_boxes(
    page, server, photos, jpeg, tmp_path
):
    open_photo(page, server.url, photos / "cat.jpg")
    expect_live(page)
    page.set_input_files(
        "#file", {"name": "<b>cut.jpg", "mimeType": "image/jpeg", "buffer": jpeg[:9000]}
    )
    expect(page.get_by_role("alert")).to_contain_text(re.compile("open <b>cut.jpg.*cut short"))
    page.locator("#confidence").press("Home")
    expect(listed(page)).to_have_count(0)
    expect(page.locator("#welcome")).to_be_visible()
    page.set_input_files("#file", photos / "cat.jpg")
    expect_live(page)

    noise = np.random.default_rng(0).integers(256, size=(30, 64, 96, 3), dtype=np.uint8)
    data = (path := write_video(tmp_path / "a.mp4", noise, movflags="faststart")).read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4].ljust(len(data), b"\xff"))
    page.set_input_files("#file", path)
    expect(page.get_by_role("alert")).to_contain_text("a.mp4 is damaged after")
    expect_stopped(page)


def test_an_unplugged_camera_is_named_and_the_chosen_one_remembered(page, rig):
    page.add_init_script("""
      const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
      navigator.mediaDevices.getUserMedia = async (wish) => {
        await new Promise((resolve) => Object.assign(window, { wish, allow: resolve }));
        return (window.stream = await ask(wish));
      };
    """)
    start_camera(page, rig().url)
    expect(page.locator("#badge")).to_have_text("Opening the camera…")
    page.evaluate("allow()")
    expect_live(page)
    device = page.evaluate("stream.getTracks()[0].getSettings().deviceId")
    page.evaluate("stream.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.get_by_role("alert")).to_contain_text("disconnected")
    expect_stopped(page)
    start_camera(page, page.url)
    assert page.evaluate("wish.video.deviceId.exact") == device


def test_a_matroska_file_loops_only_if_it_is_whole(page, server, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(12, 64, 96, 3), dtype=np.uint8)
    page.goto(server.url)
    page.select_option("#models", "free")
    for name, codec, options in [("a.webm", "libvpx", {"live": "1"}), ("a.mkv", "h264", {})]:
        before = page.evaluate("drawn.frames")
        page.set_input_files("#file", write_video(tmp_path / name, noise, codec=codec, **options))
        eventually(lambda before=before: page.evaluate("drawn.frames") > before + len(noise) + 4)
        expect(page.get_by_role("alert")).to_be_hidden()
        data = write_video(cut := tmp_path / f"cut-{name}", noise, codec=codec).read_bytes()
        cut.write_bytes(data[: len(data) * 3 // 4])
        page.set_input_files("#file", cut)
        expect(page.get_by_role("alert")).to_contain_text(f"{cut.name} is cut short")
        expect_stopped(page)


def test_a_camera_that_gives_no_frames_is_not_live_until_it_does_again(page, server):
    page.add_init_script("""
      const pen = Object.assign(document.createElement("canvas"), { width: 64 }).getContext("2d");
      setInterval(() => window.isFrozen || pen.fillRect(0, 0, 9, 9), 50);
      navigator.mediaDevices.getUserMedia = async () => pen.canvas.captureStream();
    """)
    page.clock.install(time=time.time())
    start_camera(page, server.url)
    page.select_option("#models", "free")
    expect_live(page)
    page.evaluate("isFrozen = true")
    skip_time_until(page, page.locator("#notice"), "stopped giving pictures")
    page.locator("#confidence").press("Home")
    expect_stopped(page)
    page.evaluate("isFrozen = false")
    expect_live(page)


def test_a_busy_second_camera_is_named_and_a_paused_one_holds_no_stream(page, rig):
    page.add_init_script("""
      const media = navigator.mediaDevices, { getUserMedia, enumerateDevices } = media;
      const second = { kind: "videoinput", deviceId: "second", label: "Second" };
      media.enumerateDevices = async () => [...(await enumerateDevices.call(media)), second];
      media.getUserMedia = async (wish) => {
        if (wish.video.deviceId?.exact === "second") throw new DOMException("", "NotReadableError");
        return getUserMedia.call(media, wish);
      };
    """)
    start_camera(page, (server := rig()).url)
    expect_live(page)
    page.select_option("#devices", "second")
    expect(page.get_by_role("alert")).to_contain_text("The camera is busy")
    page.select_option("#devices", index=1)
    expect_live(page)
    eventually(lambda: metric(server.http, "open_streams") == 1)
    page.get_by_role("button", name="Pause").click()
    eventually(lambda: metric(server.http, "open_streams") == 0)
