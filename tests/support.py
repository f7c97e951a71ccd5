"""Helpers that tests of several packages use."""

import io
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from lookonce.cli import app
from lookonce_client.options import Options
from lookonce_models.postprocess.boxes import pairwise_iou

ROOT = Path(__file__).parent.parent


def lacking(what):
    stop = pytest.fail if os.environ.get("LOOKONCE_TESTS_MUST_RUN") else pytest.skip
    stop(f"needs {what}")


def program(name):
    return shutil.which(name) or lacking(f"{name} on the PATH")


def cli(*arguments):
    """Run a command in this process, which spares each test from importing torch anew."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def cli_process(*arguments, **options):
    command = [sys.executable, "-m", "lookonce", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, kind, **{"quality": 95} | options if kind != "TIFF" else options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def stored_as(image, orientation):
    """The pixels that a camera stores when it marks a photo with this orientation."""
    turn = Image.Transpose
    undo = {2: turn.FLIP_LEFT_RIGHT, 3: turn.ROTATE_180, 4: turn.FLIP_TOP_BOTTOM, 5: turn.TRANSPOSE}
    undo |= {6: turn.ROTATE_90, 7: turn.TRANSVERSE, 8: turn.ROTATE_270}
    return image.transpose(undo[orientation]) if orientation in undo else image


def iou(first, second):
    return float(pairwise_iou(np.float32([first]), np.float32([second]))[0, 0])


def assert_same_object(actual, expected, scale=1):
    """The two results' best detections are one object."""
    best, truth = actual.detections[0], expected.detections[0]
    assert best.label == truth.label
    assert best.confidence == pytest.approx(truth.confidence, abs=0.08)
    assert iou([edge / scale for edge in best.box.xyxy], truth.box.xyxy) > 0.88


def eventually(condition, seconds=60):
    """Wait for a condition. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def metric(http, name, **labels):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(
        sample.value
        for sample in samples
        if sample.name == f"lookonce_{name}" and labels.items() <= sample.labels.items()
    )


def input_of(detector, image):
    """The named tensors that a detector makes of an image."""
    return detector.pipeline.run(image, Options()).inputs[0].tensors


def patched_command(folder, code):
    """Write `code` as the module `patched`, and return the variables with which it can be run."""
    (folder / "patched.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
