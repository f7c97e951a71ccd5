"""Read how a transformers detector takes its pixels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, PositiveFloat, PositiveInt

from lookonce_models.families.queries import IMAGENET


class Preprocessor(BaseModel):
    """The settings in `preprocessor_config.json` that change what the network is given."""

    size: int | Mapping[str, PositiveInt | None] | None = None
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    do_normalize: bool | None = None
    image_mean: tuple[float, ...] = IMAGENET["mean"]
    image_std: tuple[PositiveFloat, ...] = IMAGENET["spread"]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The width and height that every image is stretched to, if there are such."""
        size = self.size if isinstance(self.size, Mapping) else {}
        width, height = size.get("width"), size.get("height")
        return (width, height) if width and height else None

    def mean_and_spread(self, usually_normalised: bool) -> tuple[list[float], list[float]]:
        """For each channel, in levels of 0 to 255."""
        white = 1 / self.rescale_factor if self.do_rescale else 1
        if usually_normalised if self.do_normalize is None else self.do_normalize:
            means, spreads = self.image_mean, self.image_std
            return [white * each for each in means], [white * each for each in spreads]
        return [0], [white]
