"""What a finished run leaves beside its checkpoint: models to serve, curves and samples."""

import csv
import logging
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, ImageOps

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.export import Exporter
from lookonce_exporter.graph import calibration
from lookonce_models.card import Precision
from lookonce_models.datasets import Sample
from lookonce_models.datasets.held_out import write_held_out
from lookonce_models.detector import Detector
from lookonce_models.errors import ModelError
from lookonce_models.utils.files import replacing
from lookonce_trainer.batches import Batches
from lookonce_trainer.run import CHECKPOINT, Run

TILE, COLUMNS, ROWS = 400, 4, 3

log = logging.getLogger("lookonce")


def write_outputs(run: Run) -> None:
    out, history = run.out, run.record.history
    columns = list(dict.fromkeys(name for row in history for name in row))
    with replacing(out / "history.csv") as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["epoch", *columns])
        writer.writeheader()
        writer.writerows({"epoch": epoch} | row for epoch, row in enumerate(history, start=1))
    _plot_curves(history, columns, out / "curves.png")

    log.info("Exporting")
    photos = calibration_photos(run.learner.batches)
    exporter = Exporter(Checkpoint.load(out / CHECKPOINT).network(), run.card, photos)
    _export(exporter, out / "model.onnx", "int8")
    _export(exporter, out / "model-fp16.onnx", "fp16")
    write_held_out(out, run.validation)
    samples = run.validation.samples or run.training.samples
    _draw_sheet(Detector(out / "model.onnx", device="cpu"), samples, out / "samples.jpg")
    log.info("Done. Serve it with: lookonce serve --model %s", out / "model.onnx")


def calibration_photos(batches: Batches) -> list[Path]:
    """Some of the data, and as many of the background, which alone may show the kept classes."""
    parts = [each for each in (batches.samples, batches.background) if each]
    count = calibration.IMAGES // len(parts)
    return [sample.path for part in parts for sample in calibration.spread(part, count)]


def _export(exporter: Exporter, path: Path, precision: Precision) -> None:
    """Hours of training must not end without a model."""
    try:
        exporter.export(path, precision)
    except ModelError as error:
        log.warning("Writing %s in fp32, which is slower, because %s", path, error)
        exporter.export(path, "fp32")


def _plot_curves(history: list[dict[str, float]], columns: list[str], path: Path) -> None:
    panels = {"training loss": [name for name in columns if name != "map"]}
    if "map" in columns:
        panels["held-out mAP, %"] = ["map"]
    figure = Figure((5 * len(panels), 4), layout="constrained")
    for number, (title, names) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), number, title=title, xlabel="epoch")
        for name in names:
            values = [row.get(name, float("nan")) for row in history]
            axes.plot(range(1, len(history) + 1), values, marker=".", label=name)
        axes.locator_params("x", integer=True)
        axes.legend()
    with replacing(path) as draft:
        figure.savefig(draft)


def _draw_sheet(detector: Detector, samples: list[Sample], path: Path) -> None:
    shown = samples[: COLUMNS * ROWS]
    sheet = Image.new("RGB", (TILE * COLUMNS, TILE * -(-len(shown) // COLUMNS)))
    for index, sample in enumerate(shown):
        drawn = detector.detect(sample.path).draw(sample.path)
        row, column = divmod(index, COLUMNS)
        sheet.paste(ImageOps.pad(drawn, (TILE, TILE)), (column * TILE, row * TILE))
    with replacing(path) as draft:
        sheet.save(draft, quality=90)
