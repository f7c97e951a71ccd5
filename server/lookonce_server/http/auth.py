"""Check the API key."""

from hmac import compare_digest

from starlette.requests import HTTPConnection

from lookonce_models.errors import UnauthorizedError
from lookonce_server.settings import Settings


def check_key(connection: HTTPConnection, settings: Settings, also: bytes = b"") -> None:
    """Refuse a client that lacks the API key.

    `also` is a key that came some other way, for clients that cannot set a header.
    """
    if not has_key(connection, settings, also):
        raise UnauthorizedError("the API key is missing or wrong; send `Authorization: Bearer KEY`")


def has_key(connection: HTTPConnection, settings: Settings, also: bytes = b"") -> bool:
    if settings.api_key is None:
        return True
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    headers = [connection.headers.get("x-api-key", ""), token if scheme.lower() == "bearer" else ""]
    offered = [also, *(header.encode("latin-1").strip() for header in headers)]
    return any(compare_digest(key, settings.api_key.strip().encode()) for key in offered)
