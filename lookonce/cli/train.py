"""lookonce train"""

from pathlib import Path
from typing import Annotated

from typer import Option

from lookonce.cli.flags import OnDevice, with_flags_of
from lookonce_trainer.recipe import Recipe


@with_flags_of(Recipe)
def train(
    data: Annotated[
        list[Path], Option(help="A data set in VOC, YOLO or COCO form. Give several to join them.")
    ],
    out: Annotated[Path, Option(help="The folder for the run's files.", file_okay=False)],
    background: Annotated[
        list[Path] | None,
        Option(help="A folder of ordinary photos, with no labels. Give several to join them."),
    ] = None,
    empty: Annotated[
        list[Path] | None,
        Option(help="A folder of photos that show none of the classes. Give several to join them."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    device: OnDevice = "auto",
    **flags: object,
) -> None:
    """Train a detector, and export it for `lookonce serve`."""
    from lookonce_trainer.outputs import write_outputs
    from lookonce_trainer.run import Run

    given = {name: value for name, value in flags.items() if value is not None}
    run = Run(
        data,
        out,
        given,
        background=background or (),
        empty=empty or (),
        resume=resume,
        device=device,
    )
    run.train()
    write_outputs(run)
