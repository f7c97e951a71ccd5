"""A camera must not wait for a compiler when its focus widens."""

import pytest

from lookonce_models.backends import openvino
from tests.graphs import tiny_yolo
from tests.rig import Rig
from tests.support import eventually, lacking


@pytest.fixture
def rig(tmp_path, shared):
    if not openvino.is_installed():
        lacking("the openvino extra")
    camera = {
        "url": str(shared / "video/car-detection.mp4"),
        "lines": {"gate": [[0.5, 0], [0.5, 1]]},
        # Nothing is found, so the focus stays on the line.
        "confidence": 0.999,
    }
    model = str(tiny_yolo(tmp_path / "x.onnx"))
    rig = Rig(
        models=(model,), size=256, device="openvino", cameras={"road": camera}, data_dir=tmp_path
    )
    yield rig
    rig.stop()


def test_the_whole_picture_is_compiled_before_it_is_needed(rig):
    eventually(lambda: rig.http.get("/cameras").json()["cameras"][0]["inferences"])
    assert (160, 256, 3) in rig.batcher.pipeline.backend._requests
