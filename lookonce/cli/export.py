"""lookonce export"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from lookonce.cli.flags import Labels, OfFamily, refuse_to_overwrite
from lookonce_models import embedded
from lookonce_models.card import Precision
from lookonce_models.errors import OptionError
from lookonce_models.labels import read_labels

if TYPE_CHECKING:
    from lookonce_models.loading.identify import Hints


def export(
    source: Annotated[
        str,
        Argument(
            help="`default`, `yolov1-original`, `hf:OWNER/REPO`, a checkpoint, Darknet weights, "
            "or ONNX."
        ),
    ],
    out: Annotated[Path, Option(help="The ONNX file to write.", dir_okay=False)],
    precision: Annotated[Precision, Option(help="int8 is for the CPU, fp16 for CUDA.")] = "fp32",
    calibration: Annotated[
        Path | None, Option(help="A folder of typical images, for int8.", exists=True)
    ] = None,
    cfg: Annotated[Path | None, Option(help="The cfg of Darknet weights.", exists=True)] = None,
    labels: Labels = None,
    family: OfFamily = None,
    data: Annotated[
        Path | None, Option(help="Labelled images, to measure what int8 costs an ONNX file.")
    ] = None,
    random_weights: Annotated[
        bool, Option("--random-weights", help="Export an untrained network, to time it.")
    ] = False,
) -> None:
    """Write a model as an ONNX file that `lookonce serve` takes."""
    from lookonce_models.datasets import photos_in
    from lookonce_models.loading.identify import Hints

    refuse_to_overwrite(source, out)
    if precision == "int8" and not calibration and source != embedded.NAME:
        raise OptionError("int8 needs --calibration, a folder of typical images")
    photos, names = photos_in(calibration) if calibration else [], read_labels(labels)
    if source.lower().endswith(".onnx"):
        if precision != "int8":
            raise OptionError(f"{source} can be served as it is, or exported with --precision int8")
        _requantise(Path(source), out, Hints(None, family, names), photos, data)
        return

    from lookonce_exporter.export import Exporter, export_embedded_int8
    from lookonce_exporter.open_network import open_network

    card, network = open_network(source, cfg, names)
    if not card.trained and not random_weights:
        raise OptionError(
            f"{source} has no trained weights, so it would detect nothing. "
            "Train it with `lookonce train`, or pass --random-weights to export it for timing"
        )
    if precision == "int8" and not photos:
        export_embedded_int8(card, out)
        echo(_wrote(out, precision))
        return
    difference = Exporter(network, card, photos).export(out, precision)
    echo(f"{_wrote(out, precision)}, within {difference:.3%} of PyTorch")


def _requantise(
    source: Path, out: Path, hints: "Hints", photos: list[Path], data: Path | None
) -> None:
    from lookonce_exporter.requantise import requantise
    from lookonce_models.datasets import FOR_TESTING, read_dataset

    dataset = read_dataset(data, FOR_TESTING) if data else None
    before, after, in_float = requantise(source, out, hints, photos, dataset)
    speed_up = before.milliseconds / after.milliseconds
    echo(_wrote(out, "int8"))
    if in_float:
        echo(f"{in_float:.0%} of its layers are sensitive, and were left in float")
    echo(f"Time: {before.milliseconds:.1f} ms before, {after.milliseconds:.1f} after")
    echo(f"Speed-up: {speed_up:.2f}×")
    echo(f"mAP: {before.map:.1f} before, {after.map:.1f} after" if dataset else "mAP: pass --data")


def _wrote(out: Path, precision: Precision) -> str:
    return f"Wrote {out}: {precision}, {out.stat().st_size / 1e6:.1f} MB"
