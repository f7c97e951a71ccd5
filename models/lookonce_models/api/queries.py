"""The options that a client sends with an image."""

from pydantic import Field

from lookonce_models.api.regions import Lines, Zones
from lookonce_models.options import Options


class Query(Options, frozen=True):
    """The options of a request."""

    model: str = Field("", description="A name from `/models`. Default: the first model.")


class StreamQuery(Query, frozen=True):
    """The options of a stream."""

    track: bool = Field(False, description="Give each object a lasting `track_id`.")
    zones: Zones = Field({}, description="Polygons, by name, in which objects are counted.")
    lines: Lines = Field({}, description="Segments, by name, whose crossings are counted.")

    @property
    def is_tracking(self) -> bool:
        return bool(self.track or self.zones or self.lines)

    @property
    def for_images(self) -> Query:
        """The options that apply to one image alone."""
        return Query.model_construct(**{name: getattr(self, name) for name in Query.model_fields})
