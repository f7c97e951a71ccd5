"""Everything that decides what a training run learns."""

from typing import Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt


class Recipe(BaseModel, frozen=True, extra="forbid"):
    network: str = "resnet18.a1_in1k"
    # `pretrained` (the backbone only), `scratch`, `default` or the path of a checkpoint.
    start: str = "pretrained"
    loss: Literal["tuned", "paper"] | None = None
    epochs: PositiveInt = 20
    batch: int = Field(32, ge=2)
    size: PositiveInt = 448
    boxes: PositiveInt = 2
    learning_rate: PositiveFloat = 0.002
    mosaic: float = Field(0.4, ge=0, le=1)
    holdout: float = Field(0.1, ge=0, lt=1)
    seed: int = Field(0, ge=0)
