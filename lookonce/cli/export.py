"""lookonce export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from lookonce_models.card import Precision


def export(
    source: Annotated[str, Argument(help="`default`, a checkpoint, or the name of a network.")],
    out: Annotated[Path, Option(help="The ONNX file to write.", dir_okay=False)],
    precision: Annotated[Precision, Option(help="int8 is for the CPU, fp16 for CUDA.")] = "fp32",
    calibration: Annotated[
        Path | None, Option(help="A folder of typical pictures, for int8.", exists=True)
    ] = None,
    labels: Annotated[Path | None, Option(help="Class names, one a line.", exists=True)] = None,
    random_weights: Annotated[
        bool, Option("--random-weights", help="Export an untrained network, to time it.")
    ] = False,
) -> None:
    """Write a model as one ONNX file, checked against PyTorch."""
    from lookonce_exporter.sources import export_source

    difference = export_source(
        source,
        out,
        precision,
        calibration=calibration,
        labels=labels,
        random_weights=random_weights,
    )
    megabytes = out.stat().st_size / 1e6
    echo(f"Wrote {out}: {precision}, {megabytes:.1f} MB, within {difference:.3%} of PyTorch")
