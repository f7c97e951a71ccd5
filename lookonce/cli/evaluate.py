"""lookonce eval"""

import logging
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from rich.table import Table
from typer import Option, echo

from lookonce.cli.flags import AsJson, Labels, Model, OfFamily, OnDevice, Size, Tiles, plot_file
from lookonce_client.options import Options
from lookonce_models import embedded

if TYPE_CHECKING:
    from lookonce_models.evaluation.scores import Report

log = logging.getLogger("lookonce")


def evaluate(
    data: Annotated[Path, Option(help="A data set in VOC, YOLO or COCO form.")],
    split: Annotated[
        str | None,
        Option(help="A split, or `held-out`. Default: test, or else val, or else held-out."),
    ] = None,
    empty: Annotated[
        list[Path] | None,
        Option(
            help="A folder of photos with none of the data's classes, to count false alarms. "
            "Give several to join them."
        ),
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
    agnostic_nms: Annotated[
        bool, Option("--agnostic-nms", help=Options.model_fields["agnostic_nms"].description)
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure a model's mAP, precision, recall and false alarms, with the code that serves it."""
    from lookonce_models.datasets import read_photos
    from lookonce_models.datasets.held_out import read_for_scoring
    from lookonce_models.detector import Detector
    from lookonce_models.evaluation import runner

    tiles = Options.parse({"tiles": tiles}).tiles
    detector = Detector(model, device=device, size=size, family=family, labels=labels)
    dataset = read_for_scoring(data, split, Path(model).absolute())
    photos = [photo for folder in empty or () for photo in read_photos(folder)]
    log.info(
        "Scoring %s (%s) on %d images", detector.card.name, detector.choice, len(dataset.samples)
    )
    report = runner.evaluate(
        detector, dataset, photos, coco=coco, tiles=tiles, agnostic_nms=agnostic_nms
    )

    if as_json:
        echo(report.model_dump_json(exclude_none=True))
    else:
        _print_report(report)
    if plot:
        from lookonce_models.evaluation.plots import plot_curves

        plot_curves(report, plot)


def _print_report(report: "Report") -> None:
    default = f"at {Options().confidence}"
    headings = ["AP", f"Precision\n{default}", f"Recall\n{default}", "Best\nthreshold"]
    rows = []
    for label, ap in report.ap.items():
        usual, best = report.at_default[label], report.at_best[label]
        threshold = f"{best.confidence:.2f}"
        rows.append(
            [label, ap, usual.precision, usual.recall, threshold, best.precision, best.recall]
        )
    headings += ["Precision\nthere", "Recall\nthere"]
    _print_table(["Class, in %", *headings], rows, footer=["mAP", f"{report.map:.1f}"])
    _print_table(["Top detections", "Share, %"], report.errors.items())
    if report.coco:
        _print_table(["COCO-style", "%"], report.coco.items())
    if report.false_alarms:
        _print_table(
            ["False alarms", "Boxes", f"Images, of {report.empty_images} with no object"],
            ([f"from {each.confidence}", each.boxes, each.images] for each in report.false_alarms),
        )
    else:
        echo("Every image has an object. To count false alarms, pass --empty.")


def _print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], footer: Sequence[str] = ()
) -> None:
    table = Table(show_footer=bool(footer))
    for heading, last in zip_longest(headings, footer, fillvalue=""):
        table.add_column(heading, last, justify="right" if table.columns else "left")
    for row in rows:
        table.add_row(*(f"{each:.1f}" if isinstance(each, float) else str(each) for each in row))
    Console(markup=False, emoji=False).print(table)
