"""Everything that decides what a training run learns."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_models.labels import read_labels


class Recipe(BaseModel, frozen=True, extra="forbid"):
    """A run's settings. Each field is a flag of `lookonce train`."""

    name: str | None = Field(
        None, pattern=r"^[^/]+$", description="The model's. Default: that of --out."
    )
    network: str = Field(
        "resnet18.a1_in1k", description="A timm backbone, yolov1, fast-yolo or yolov1-vgg16."
    )
    start: str = Field(
        "pretrained", description="`pretrained` backbone, `scratch`, `default`, or a checkpoint."
    )
    shrink: float | None = Field(None, gt=0, lt=1, description="Share of --start's work to keep.")
    light_stem: bool = Field(False, description="Replace the first layers by cheaper ones.")
    unfreeze: bool = Field(False, description="Train all of the backbone. For long runs.")
    distil: str | None = Field(None, description="A checkpoint whose answers to learn as well.")
    keep_classes: bool = Field(False, description="Learn the data's classes beside --start's.")
    teacher: str | None = Field(
        None, description="A model to label the background photos. Default: --start."
    )
    teacher_confidence: float = Field(
        0.5, gt=0, le=1, description="From which the teacher's boxes are labels."
    )
    background_ratio: float = Field(
        0.5,
        ge=0,
        le=10,
        description="Background images for each labelled one; 2 with --keep-classes.",
    )
    labels: Annotated[tuple[str, ...] | None, BeforeValidator(read_labels)] = Field(
        None, description="Learn only these classes: `voc`, `coco` or a file."
    )
    loss: Literal["tuned", "paper"] | None = Field(None, description="`tuned` or `paper`.")
    epochs: PositiveInt = Field(20, description="Passes over the data.")
    batch: int = Field(32, ge=2, description="Images in a step.")
    size: PositiveInt = Field(448, description="Input size. S is a 64th of it.")
    boxes: PositiveInt = Field(2, description="B: boxes that a cell predicts.")
    learning_rate: PositiveFloat = Field(0.002, description="At its peak.")
    mosaic: float = Field(0.4, ge=0, le=1, description="Share of images made of four photos.")
    holdout: float = Field(0.1, ge=0, lt=1, description="Share to check on, if there is no val.")
    check_every: PositiveInt = Field(1, description="Epochs between checks on held-out images.")
    seed: int = Field(0, ge=0, description="For the weights and augmentation.")

    @model_validator(mode="before")
    @classmethod
    def _more_background_to_keep_classes(cls, fields: object) -> object:
        # A default factory would add an error of its own to that of any earlier field.
        if isinstance(fields, dict) and fields.get("keep_classes"):
            return {"background_ratio": 2} | fields
        return fields

    @property
    def starts_from_model(self) -> bool:
        return self.start not in ("pretrained", "scratch")

    def loss_for(self, card: Card) -> str:
        """The name of the loss for this network.

        The paper's networks run at one size only, and end in a linear layer.
        """
        is_linear = card.size_step is None
        if self.loss == "tuned" and is_linear:
            raise OptionError(f"{card.network} has a linear output, so it needs the paper's loss")
        return self.loss or ("paper" if is_linear else "tuned")
