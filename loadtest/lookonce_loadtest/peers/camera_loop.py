"""The loop that one would write without lookonce's cameras: OpenCV, and a thread for each camera.

It reads lookonce's configuration, and has its model, its tracker and its metrics' names.
"""

import json
import os
import time
from pathlib import Path
from threading import Thread

import cv2
import numpy as np
import typer
from prometheus_client import Counter, Gauge, start_http_server

from lookonce_client.options import StreamQuery
from lookonce_loadtest.cameras.clips import RATE
from lookonce_models.detector import Detector
from lookonce_models.watching.scene import Scene

RECEIVED = Counter("lookonce_camera_received_frames", "", ["camera"])
LOOKED_AT = Counter("lookonce_camera_frames", "", ["camera"])
LAG = Gauge("lookonce_camera_lag_seconds", "", ["camera"])


def watch(detector: Detector, name: str, url: str, fps: int, **options: object) -> None:
    scene = Scene(StreamQuery.parse(options))
    received, looked_at, lag = RECEIVED.labels(name), LOOKED_AT.labels(name), LAG.labels(name)
    # With many cameras, a decoder's own threads only add switching.
    capture, number = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), 0
    while capture.grab():
        received.inc()
        number, now = number + 1, time.time()
        if number % (RATE // fps) == 0:  # Only these are converted.
            rgb = np.asarray(capture.retrieve()[1], np.uint8)[..., ::-1]
            scene.observe(detector.find(rgb, scene.options), now)
            scene.take_events()
            looked_at.inc()
            lag.set(time.time() - now)


def main(config: Path, port: int = 0) -> None:
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = (
        "rtsp_transport;tcp|analyzeduration;0|fpsprobesize;0"
    )
    os.environ["OPENCV_FFMPEG_IS_THREAD_SAFE"] = "1"  # Or it would open one camera at a time.
    detector = Detector(device="cpu")
    for name, camera in json.loads(config.read_text())["cameras"].items():
        Thread(target=watch, args=(detector, name), kwargs=camera, daemon=True).start()
    start_http_server(port, "127.0.0.1")[1].join()


if __name__ == "__main__":
    typer.run(main)
