"""Files that each released format's own code writes must open, whole, today."""

import io
import os
import subprocess
import sys
import tarfile

import pytest
import torch

from lookonce import Detector, Result
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_trainer.run import CHECKPOINT, Run
from tests.support import ROOT, assert_same_object, cli, lacking, program
from tests.trainer.shapes import SMALL, write_shapes

RELEASES = {1: "4ad7b10", 2: "2610ecd"}
PACKAGES = (".", "models", "exporter", "trainer")
WRITE_FILES = f"""
import sys
from pathlib import Path
from lookonce import Detector
from lookonce_trainer.run import CHECKPOINT, Run

run = Run([Path("shapes")], Path("finished"), {SMALL}, device="cpu")
save = type(run.checkpoint()).save
# The checkpoint of the first epoch is kept apart, as if the run had been killed there.
type(run.checkpoint()).save = lambda self, path: save(
    self, Path("killed", CHECKPOINT) if run.record.step == 2 else path
)
run.train()
print(Detector(device="cpu").detect(sys.argv[1]).model_dump_json())
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory, photos):
    """The release's folder, with the files that it wrote, and what it found in a photo."""
    folder, commit = tmp_path_factory.mktemp("release"), RELEASES[request.param]
    archive = subprocess.run([program("git"), "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        lacking(f"commit {commit} in this clone")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    write_shapes(folder / "shapes", {"train": 4})
    env = os.environ | {"PYTHONPATH": os.pathsep.join(PACKAGES)}
    command = [sys.executable, "-c", WRITE_FILES, photos / "motorbike.jpg"]
    found = subprocess.check_output(command, cwd=folder, env=env)
    assert Checkpoint.load(folder / "killed" / CHECKPOINT).card.format == request.param
    return folder, Result.model_validate_json(found)


def test_its_models_serve_and_its_checkpoints_export(release, photos, tmp_path):
    folder, expected = release
    weights, photo = folder / "models/lookonce_models/weights", photos / "motorbike.jpg"
    cli("export", weights / "default.safetensors", "--out", tmp_path / "a.onnx")
    for path in (weights / "default-int8.onnx", weights / "default-fp16.onnx", tmp_path / "a.onnx"):
        assert_same_object(Detector(path).detect(photo), expected)


def test_its_run_resumes_to_the_weights_that_it_would_have_reached(release, monkeypatch):
    folder, _ = release
    if Checkpoint.load(folder / "killed" / CHECKPOINT).card.format == 1:  # It had no bound.
        monkeypatch.setattr("lookonce_exporter.networks.backbone.MAX_BOX", 1e9)
    run = Run([folder / "shapes"], folder / "killed", {}, resume=True, device="cpu")
    assert run.record.step == 2
    run.train()
    ours, theirs = (Checkpoint.load(folder / name / CHECKPOINT) for name in ("killed", "finished"))
    torch.testing.assert_close(ours.weights, theirs.weights)
