"""The options that a client sends with an image."""

from pydantic import Field

from lookonce_models.options import Options


class Query(Options, frozen=True):
    """The options of a request."""

    model: str = Field("", description="A name from `/models`. Default: the first model.")


class StreamQuery(Query, frozen=True):
    """The options of a stream."""

    track: bool = Field(False, description="Give each object a lasting `track_id`.")
