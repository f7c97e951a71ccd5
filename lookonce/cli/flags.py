"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from lookonce_client.options import Options
from lookonce_models.backends.devices import Device
from lookonce_server.settings import DEVICE, FAMILY, LABELS, MODEL, SIZE

Model = Annotated[str, Option(help=MODEL)]
OnDevice = Annotated[Device, Option(help=DEVICE)]
Size = Annotated[int | None, Option(help=SIZE)]
OfFamily = Annotated[str | None, Option(help=FAMILY)]
Labels = Annotated[str | None, Option(help=LABELS)]
Tiles = Annotated[str, Option(help=Options.model_fields["tiles"].description, show_default=False)]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
ApiKey = Annotated[str | None, Option(help="The server's key.", envvar="LOOKONCE_API_KEY")]


def plot_file(path: Path | None) -> Path | None:
    """Check a plot's file name now, and not after the work."""
    if path:
        from matplotlib.backend_bases import FigureCanvasBase

        if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise BadParameter(f"expected a name such as {path.stem}.png")
    return path
