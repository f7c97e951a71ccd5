"""The command line. Each command imports its part of lookonce only when it runs."""

import logging
import sys
from typing import Annotated

import typer

from lookonce import __version__
from lookonce.cli import benchmark, detect, evaluate, export, loadtest, optimize, serve, train
from lookonce.cli.flags import WithListFlags
from lookonce_models.errors import LookonceError

# Packages that only some commands need, and the extra that brings each.
EXTRAS = {
    "matplotlib": "plot",
    "nncf": "benchmark",
    **dict.fromkeys(
        ["onnx_ir", "onnxscript", "safetensors", "timm", "torch", "transformers"],
        "export",
    ),
}

app = typer.Typer(
    help="Real-time object detection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lookonce {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(serve.serve)
app.command()(detect.detect)
app.command()(export.export)
app.command()(optimize.optimize)
app.command(cls=WithListFlags)(train.train)
app.command("eval", cls=WithListFlags)(evaluate.evaluate)
app.command()(loadtest.loadtest)
app.add_typer(benchmark.app, name="benchmark")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lookonce").setLevel(logging.INFO)
    try:
        app(prog_name="lookonce")
    except (LookonceError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        extra = sys.argv[1] if sys.argv[1] in ("train", "benchmark") else EXTRAS[error.name]
        sys.exit(f"error: this needs {error.name}; in a clone, run: pip install '.[{extra}]'")
