"""Find how many cameras lookonce can hold, and how many a plain loop can."""

import json
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from itertools import count
from pathlib import Path

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from lookonce_loadtest import image_files, servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.cameras import clips
from lookonce_loadtest.cameras.rtsp import Feed, rtsp_server
from lookonce_models.detector import Detector
from lookonce_models.errors import OptionError
from lookonce_models.imaging.decoding import open_any
from lookonce_models.imaging.fitting import resize
from lookonce_models.utils.arrays import Pixels

WIDTH, HEIGHT, FPS = 1280, 720, 5
# Each feed begins at another part of its clip, so that the motion is spread evenly.
FEEDS, SECONDS_TO_CROSS = 10, 4
THERE, BACK = clips.walk(-0.1, 1.1, SECONDS_TO_CROSS), clips.walk(1.1, -0.1, SECONDS_TO_CROSS)
MOTION = {"a tenth of the time": THERE + clips.nobody(9 * SECONDS_TO_CROSS), "always": THERE + BACK}
MAX_SECONDS_BEHIND, MIN_SHARE_OF_LOOKS = 1.0, 0.95
SECONDS_TO_CONNECT, SECONDS_TO_SETTLE = 20, 3
# The search begins between these counts, and ends once its bounds are this near.
MIN_CAMERAS, MAX_CAMERAS, NEAR = 4, 400, 1.08

Start = Callable[[Path], AbstractContextManager[servers.Server]]
WATCHERS: dict[str, Start] = {
    "lookonce": partial(servers.lookonce, "--device", "cpu", "--config"),
    "a plain loop": partial(
        servers.running, "lookonce_loadtest.peers.camera_loop", ready="/metrics"
    ),
}


def compare(images: Path, seconds: float) -> None:
    background, figure = _background_and_person(images)
    common.print_heading(["Cameras held, with motion", *WATCHERS, "Ratio"])
    for title, places in MOTION.items():
        with tempfile.TemporaryDirectory() as folder, rtsp_server() as url, ExitStack() as feeds:
            clip = clips.write_clip(
                Path(folder, "clip.mp4"), clips.film(background, figure, places)
            )
            for index in range(FEEDS):
                feeds.enter_context(
                    closing(Feed(f"{url}/{index}", clip, count(index * len(places) // FEEDS)))
                )
            ours, theirs = (
                _most(partial(_holds, start, url, Path(folder, "cameras.yaml"), seconds))
                for start in WATCHERS.values()
            )
        common.print_row(title, ours, theirs, f"{ours / max(theirs, 1):.1f}×")


def _background_and_person(images: Path) -> tuple[Pixels, Pixels]:
    """The photo with the least in it, as a background, and the clearest standing person."""
    detector, photos = Detector(), image_files.read_images(images)
    found = {photo: detector.detect(photo).detections for photo in photos}
    emptiest = min(photos, key=lambda photo: sum(each.confidence for each in found[photo]))
    people = [
        (each.confidence, photo, each.box.xyxy)
        for photo in photos
        for each in found[photo]
        if each.label == "person" and each.box.y2 - each.box.y1 > 1.5 * (each.box.x2 - each.box.x1)
    ]
    if not people:
        raise OptionError(f"no photo in {images} shows a standing person")
    _, photo, xyxy = max(people)
    x1, y1, x2, y2 = map(round, xyxy)
    person = np.ascontiguousarray(open_any(photo).decode().pixels[y1:y2, x1:x2])
    return resize(open_any(emptiest).decode().pixels, WIDTH, HEIGHT), resize(
        person, WIDTH // 6, 2 * HEIGHT // 3
    )


def _most(holds: Callable[[int], bool]) -> int:
    held, failed = 0, MAX_CAMERAS
    while failed > max(NEAR * held, held + 1):
        number = min(max(round(math.sqrt(max(held, MIN_CAMERAS) * failed)), held + 1), failed - 1)
        held, failed = (number, failed) if holds(number) else (held, number)
    return held


def _holds(start: Start, url: str, config: Path, seconds: float, number: int) -> bool:
    """Whether every camera stays within a second of live, and gets its looks."""
    camera = {"fps": FPS, "lines": {"gate": [[0.5, 0], [0.5, 1]]}}
    cameras = {f"c{index}": camera | {"url": f"{url}/{index % FEEDS}"} for index in range(number)}
    config.write_text(json.dumps({"cameras": cameras}))
    with start(config) as server, httpx.Client(base_url=server.url, timeout=None) as http:
        due = time.monotonic() + SECONDS_TO_CONNECT
        while not _are_connected(http, number):
            if time.monotonic() > due:
                return False
            time.sleep(1)
        time.sleep(SECONDS_TO_SETTLE)
        first, began, elapsed = _scrape(http), time.monotonic(), 0.0
        while elapsed < seconds:
            time.sleep(2)
            last, elapsed = _scrape(http), time.monotonic() - began
            for name in cameras:
                received = (
                    last["received_frames_total"][name] - first["received_frames_total"][name]
                )
                lag = last["lag_seconds"].get(name, math.inf)
                if elapsed - received / clips.RATE + lag > MAX_SECONDS_BEHIND:
                    return False
        looks = sum(last["frames_total"].values()) - sum(first["frames_total"].values())
        return looks >= MIN_SHARE_OF_LOOKS * FPS * elapsed * number


def _are_connected(http: httpx.Client, number: int) -> bool:
    metrics = _scrape(http)
    return len(metrics["lag_seconds"]) >= number and all(metrics["frames_total"].values())


def _scrape(http: httpx.Client) -> dict[str, dict[str, float]]:
    """Each of the cameras' metrics, by camera."""
    metrics: dict[str, dict[str, float]] = defaultdict(dict)
    for family in text_string_to_metric_families(http.get("/metrics").text):
        for sample in family.samples:
            if name := sample.labels.get("camera"):
                metrics[sample.name.removeprefix("lookonce_camera_")][name] = sample.value
    return metrics
