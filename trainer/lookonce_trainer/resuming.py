"""What a checkpoint records of its run, and the rules for going on with it."""

import logging
from collections.abc import Mapping
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models.card import Card
from lookonce_models.errors import ModelError, OptionError, explain
from lookonce_trainer.recipe import Recipe

log = logging.getLogger("lookonce")


class Record(BaseModel):
    """How far a run has come. `history` has a row for each finished epoch."""

    recipe: Recipe
    images: int = Field(validation_alias=AliasChoices("images", "pictures"))  # As format 1 has it.
    # Whether a `val` inside `trainval` is learnt from. Format 1 lacks the field, and always did.
    whole_trainval: bool = True
    background_images: int = 0
    # Of the photos that the teacher saw: its answers are kept by their place in that list.
    taught_checksum: int = 0
    # The card of the network that the run imitates, if that differs from its own.
    reference: Card | None = None
    step: int = 0
    history: list[dict[str, float]] = []
    epoch_losses: dict[str, float] = {}

    @field_validator("recipe", mode="before")
    @classmethod
    def _as_it_began(cls, recipe: object) -> object:
        """Runs of release 0.2.0 and before have no ratio, and saw no background."""
        return {"background_ratio": 0} | recipe if isinstance(recipe, dict) else recipe


def saved_run(path: Path, resume: bool) -> Checkpoint | None:
    if not path.exists():
        if resume:
            log.warning("There is no %s to resume, so this starts a new run", path)
        return None
    if not resume:
        raise OptionError(f"{path} exists; pass --resume to go on with it, or choose another --out")
    saved = Checkpoint.load(path)
    if not saved.training_record:
        raise ModelError(f"{path} holds no training state; pass it to --start instead")
    return saved


def recipe_for(settings: Mapping[str, object], resumed: Record | None) -> Recipe:
    earlier = resumed.recipe.model_dump() if resumed else {}
    try:
        recipe = Recipe.model_validate({**earlier, **settings})
    except ValidationError as error:
        raise OptionError(explain(error)) from None
    if not recipe.starts_from_model and (recipe.shrink or recipe.keep_classes):
        flag = "--shrink" if recipe.shrink else "--keep-classes"
        raise OptionError(f"{flag} needs a trained model; give --start one")
    if recipe.keep_classes and recipe.distil:
        raise OptionError("--keep-classes imitates the --start model, so it cannot take --distil")
    for name, value in earlier.items():
        if name != "epochs" and getattr(recipe, name) != value:
            raise OptionError(f"the run has {name} {value}; only its epochs can change on resuming")
    return recipe
