"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from lookonce_models.backends.devices import Device
from lookonce_models.card import Family

Model = Annotated[str, Option(help="`default`, or an ONNX file.")]
OnDevice = Annotated[Device, Option(help="`auto` takes CUDA if it works, and else the CPU.")]
SIZE = "Input size: a multiple of 64, or of 32 for later YOLOs. Smaller is faster."
Size = Annotated[int | None, Option(help=SIZE)]
FAMILY = "What an ONNX file from another tool is, where its shapes leave doubt."
LABELS = "Class names for a file without them: `voc`, `coco`, or a file with one a line."
OfFamily = Annotated[Family | None, Option(help=FAMILY)]
Labels = Annotated[str | None, Option(help=LABELS)]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
ApiKey = Annotated[str | None, Option(help="The server's key.", envvar="LOOKONCE_API_KEY")]


def plot_file(path: Path | None) -> Path | None:
    """Find what would stop a plot now, and not after the work."""
    if path:
        from matplotlib.backend_bases import FigureCanvasBase

        if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise BadParameter(f"expected a name such as {path.stem}.png")
    return path
