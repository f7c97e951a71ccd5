"""Everything that decides what a training run learns."""

from typing import Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from lookonce_models.card import Card
from lookonce_models.errors import OptionError


class Recipe(BaseModel, frozen=True, extra="forbid"):
    network: str = "resnet18.a1_in1k"
    # `pretrained` (the backbone only), `scratch`, `default` or the path of a checkpoint.
    start: str = "pretrained"
    # The share of the starting network's multiply-adds to keep.
    shrink: float | None = Field(None, gt=0, lt=1)
    # If set, the only classes to learn, in this order.
    labels: tuple[str, ...] | None = None
    loss: Literal["tuned", "paper"] | None = None
    epochs: PositiveInt = 20
    batch: int = Field(32, ge=2)
    size: PositiveInt = 448
    boxes: PositiveInt = 2
    learning_rate: PositiveFloat = 0.002
    mosaic: float = Field(0.4, ge=0, le=1)
    holdout: float = Field(0.1, ge=0, lt=1)
    seed: int = Field(0, ge=0)

    def loss_for(self, card: Card) -> str:
        """The paper's networks run at one size only, and end in a linear layer."""
        is_linear = card.size_step is None
        if self.loss == "tuned" and is_linear:
            raise OptionError(f"{card.network} has a linear output, so it needs the paper's loss")
        return self.loss or ("paper" if is_linear else "tuned")
