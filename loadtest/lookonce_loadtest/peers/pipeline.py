"""What every peer runs: OpenCV to decode, then ONNX Runtime, then lookonce's head and NMS."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from lookonce_models.backends import sessions
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Frame, fit
from lookonce_models.labels import COCO
from lookonce_models.loading.identify import Hints, identify
from lookonce_models.options import Options
from lookonce_models.pipeline import postprocess
from lookonce_models.utils.arrays import Floats

OPTIONS = Options()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", type=Path)
    for name in ("port", "processes", "workers", "threads", "batch"):
        parser.add_argument(f"--{name}", type=int, default=1)
    return parser.parse_known_args()[0]


class Pipeline:
    def __init__(self) -> None:
        flags = arguments()
        self._card = identify(flags.model, Hints(labels=COCO))
        self._session = sessions.cpu_session(flags.model, self._card, flags.threads)

    def decode(self, data: bytes) -> Frame:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
        assert pixels is not None
        height, width = pixels.shape[:2]
        if self._card.resize != "stretch":
            return fit(DecodedImage(np.asarray(pixels, np.uint8), width, height), self._card)
        tensor = cv2.resize(pixels, (self._card.width, self._card.height))
        return Frame(tensor, width, height, (0, 0, width, height))

    def detect(self, frames: list[Frame]) -> list[dict[str, object]]:
        batch = np.stack([frame.tensor for frame in frames])
        parts = np.split(batch, len(batch) if self._card.fixed_batch else 1)
        outputs = [row for part in parts for row in self._session.run(None, {"images": part})[0]]
        return [self._reply(output, frame) for output, frame in zip(outputs, frames, strict=True)]

    def _reply(self, output: Floats, frame: Frame) -> dict[str, object]:
        found = postprocess(output, frame, self._card, OPTIONS)
        rows = zip(found.class_id, found.confidence.tolist(), found.xyxy.tolist(), strict=True)
        return {
            "detections": [
                {"label": self._card.labels[class_id], "confidence": confidence, "box": box}
                for class_id, confidence, box in rows
            ]
        }
