"""Read a request's options, from its URL and from its body's fields."""

from collections.abc import Sequence
from typing import TypeVar

from starlette.datastructures import QueryParams

from lookonce_client.options import Query
from lookonce_models.errors import OptionError

Fields = Sequence[tuple[str, object]]
QueryType = TypeVar("QueryType", bound=Query)


def parse_query(kind: type[QueryType], query_string: bytes, fields: Fields = ()) -> QueryType:
    """The options in a URL's query and in a body's fields.

    A body may carry fields of its sender's own, so only those that resemble an option count.
    """
    pairs: Fields = [
        *(pair for pair in QueryParams(query_string).multi_items() if pair[0] != "api_key"),
        *(pair for pair in fields if kind.nearest(pair[0]) and pair[1] not in (None, "")),
    ]
    values: dict[str, object] = {}
    classes: list[object] = []
    for name, value in pairs:
        if name == "classes":
            classes += value if isinstance(value, list) else [value]
        elif name not in values:
            values[name] = value
        elif kind.parse({name: value}) != kind.parse({name: values[name]}):
            raise OptionError(f"{name[:50]} is given twice, with different values")
    return kind.parse(values | {"classes": classes})
