"""What every peer runs: OpenCV to decode, then a runtime, then lookonce's head and NMS."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from onnxruntime import InferenceSession

from lookonce_client.options import Options
from lookonce_models.backends import openvino, sessions
from lookonce_models.backends.backend import Backend
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import fit
from lookonce_models.labels import COCO
from lookonce_models.loading.identify import Hints, identify
from lookonce_models.pipeline import Pipeline, Task
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors

OPTIONS = Options()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", type=Path)
    parser.add_argument("--openvino", type=Path, help="The model in that runtime's format.")
    for name in ("port", "processes", "workers", "threads", "batch"):
        parser.add_argument(f"--{name}", type=int, default=1)
    return parser.parse_known_args()[0]


def _run_session(session: InferenceSession, outputs: Sequence[str], batch: Tensors) -> Tensors:
    return dict(zip(outputs, session.run(outputs, batch), strict=True))


class Handler(Backend):
    """A peer's own code: it decodes at full size, and runs its session itself."""

    provider, concurrency = sessions.CPU, 1

    def __init__(self) -> None:
        flags = arguments()
        self._card = identify(flags.model, Hints(labels=COCO))
        if flags.openvino:
            settings = {"INFERENCE_NUM_THREADS": flags.threads, "ENABLE_CPU_PINNING": False}
            compiled = openvino.runtime().Core().compile_model(flags.openvino, "CPU", settings)
            self._infer = partial(compiled, share_inputs=True, share_outputs=True)
        else:
            session, names = (
                sessions.cpu_session(flags.model, self._card, flags.threads),
                self._card.outputs,
            )
            self._infer = partial(_run_session, session, names)
        self.max_batch = self._card.fixed_batch or flags.batch
        self._stages = Pipeline(self._card, self)

    def decode(self, data: bytes) -> Task:
        """Decode an image file into the network's input."""
        card, pixels = self._card, cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
        assert pixels is not None
        height, width = pixels.shape[:2]
        if card.resize == "stretch":
            pixels = cv2.resize(pixels, (card.width, card.height))
        image = DecodedImage(np.asarray(pixels, np.uint8), width, height)
        return Task(OPTIONS, size=(width, height), inputs=[fit(image, card)])

    def detect(self, tasks: list[Task]) -> list[dict[str, object]]:
        """The replies for a batch."""
        self._stages.infer(tasks)
        return [self._reply(self._stages.detections(task)) for task in tasks]

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        batch = {name: np.stack([each[name] for each in inputs]) for name in self._card.inputs}
        results, names = self._infer(batch), self._card.outputs
        return [{name: results[name][row] for name in names} for row in range(len(inputs))]

    def _reply(self, found: Detections) -> dict[str, object]:
        rows = zip(found.class_id, found.confidence.tolist(), found.xyxy.tolist(), strict=True)
        return {
            "detections": [
                {"label": self._card.labels[class_id], "confidence": confidence, "box": box}
                for class_id, confidence, box in rows
            ]
        }
