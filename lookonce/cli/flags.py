"""Flags that several commands share."""

from typing import Annotated

from typer import Option

from lookonce_models.devices import Device

Model = Annotated[str, Option(help="`default`, or an ONNX file.")]
OnDevice = Annotated[Device, Option(help="`auto` takes CUDA if it works, and else the CPU.")]
Size = Annotated[
    int | None, Option(help="Input size in pixels, a multiple of 64. Smaller is faster.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
ApiKey = Annotated[str | None, Option(help="The server's key.", envvar="LOOKONCE_API_KEY")]
