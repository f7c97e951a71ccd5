"""lookonce eval"""

import logging
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.table import Column, Table
from typer import Option, echo

from lookonce.cli.flags import AsJson, Labels, Model, OfFamily, OnDevice, Size, Tiles, plot_file
from lookonce_client.options import Options
from lookonce_models import embedded

log = logging.getLogger("lookonce")


def evaluate(
    data: Annotated[Path, Option(help="A data set in VOC, YOLO or COCO form.")],
    split: Annotated[
        str | None,
        Option(help="A split, or `held-out`. Default: test, or else val, or else held-out."),
    ] = None,
    model: Model = embedded.NAME,
    family: OfFamily = None,
    labels: Labels = None,
    size: Size = None,
    device: OnDevice = "auto",
    coco: Annotated[
        bool, Option("--coco", help="Add COCO-style AP, over IoU 0.5 to 0.95.")
    ] = False,
    plot: Annotated[
        Path | None,
        Option(help="Save precision-recall curves to this image.", callback=plot_file),
    ] = None,
    tiles: Tiles = "",
    as_json: AsJson = False,
) -> None:
    """Measure a model's 11-point mAP, with the code that serves it."""
    from lookonce_models.datasets.held_out import read_for_scoring
    from lookonce_models.detector import Detector
    from lookonce_models.evaluation import runner

    tiles = Options.parse({"tiles": tiles}).tiles
    detector = Detector(model, device=device, size=size, family=family, labels=labels)
    dataset = read_for_scoring(data, split, Path(model).absolute())
    log.info(
        "Scoring %s (%s) on %d images", detector.card.name, detector.choice, len(dataset.samples)
    )
    report = runner.evaluate(detector, dataset, coco=coco, tiles=tiles)

    if as_json:
        echo(report.model_dump_json(exclude_none=True))
    else:
        _print_table("Class", "AP, %", report.ap, footer=("mAP", f"{report.map:.1f}"))
        _print_table("Top detections", "Share, %", report.errors)
        if report.coco:
            _print_table("COCO-style", "%", report.coco)
    if plot:
        from lookonce_models.evaluation.plots import plot_curves

        plot_curves(report, plot)


def _print_table(
    names: str, unit: str, figures: dict[str, float], footer: tuple[str, str] = ("", "")
) -> None:
    columns = Column(names, footer[0]), Column(unit, footer[1], justify="right")
    table = Table(*columns, show_footer=any(footer))
    for name, figure in figures.items():
        table.add_row(name, f"{figure:.1f}")
    Console(markup=False, emoji=False).print(table)
