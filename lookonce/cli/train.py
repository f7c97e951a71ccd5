"""lookonce train"""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from lookonce.cli.flags import OnDevice
from lookonce_models.labels import read_labels
from lookonce_trainer.recipe import Recipe


def recipe_flag(name: str, meaning: str) -> Any:
    """A flag that stays None unless it is given, so that a resumed run keeps its own value."""
    default = Recipe.model_fields[name].default
    return Option(help=meaning, show_default=default is not None and str(default))


def train(
    data: Annotated[
        list[Path], Option(help="A data set in VOC, YOLO or COCO form. Repeat it to join several.")
    ],
    out: Annotated[Path, Option(help="The folder for the run's files.", file_okay=False)],
    network: Annotated[
        str | None, recipe_flag("network", "A timm backbone, yolov1, fast-yolo or yolov1-vgg16.")
    ] = None,
    start: Annotated[
        str | None,
        recipe_flag(
            "start", "`pretrained` backbone, `scratch`, the `default` model, or a checkpoint."
        ),
    ] = None,
    shrink: Annotated[
        float | None, recipe_flag("shrink", "Share of the --start model's work to keep, as 0.5.")
    ] = None,
    labels: Annotated[
        str | None, recipe_flag("labels", "Learn only these classes: `voc`, `coco` or a file.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    epochs: Annotated[int | None, recipe_flag("epochs", "Passes over the data.")] = None,
    batch: Annotated[int | None, recipe_flag("batch", "Images in a step.")] = None,
    size: Annotated[int | None, recipe_flag("size", "Input size. S is a 64th of it.")] = None,
    boxes: Annotated[int | None, recipe_flag("boxes", "B: boxes that a cell predicts.")] = None,
    loss: Annotated[
        Literal["tuned", "paper"] | None, recipe_flag("loss", "Default: tuned, if the network can.")
    ] = None,
    learning_rate: Annotated[float | None, recipe_flag("learning_rate", "At its peak.")] = None,
    mosaic: Annotated[float | None, recipe_flag("mosaic", "Share of four-photo images.")] = None,
    holdout: Annotated[
        float | None, recipe_flag("holdout", "Share to check on, if the data has no val split.")
    ] = None,
    seed: Annotated[int | None, recipe_flag("seed", "For the weights and augmentation.")] = None,
    device: OnDevice = "auto",
    more_data: Annotated[list[Path] | None, Argument(hidden=True)] = None,
) -> None:
    """Train a detector, and export it for `lookonce serve`."""
    given = {name: value for name, value in locals().items() if value is not None}
    settings = {name: given[name] for name in Recipe.model_fields.keys() & given}
    if labels:
        settings["labels"] = read_labels(labels)
    from lookonce_trainer.outputs import write_outputs
    from lookonce_trainer.run import Run

    # `--data A B` leaves B as an argument.
    run = Run([*data, *(more_data or [])], out, settings, resume=resume, device=device)
    run.train()
    write_outputs(run)
