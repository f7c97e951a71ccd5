"""Who may use the server: the API key, and the origins of web pages."""

from hmac import compare_digest

from starlette.requests import HTTPConnection

from lookonce_models.errors import ForbiddenError, UnauthorizedError
from lookonce_server.settings import Settings


def check_key(connection: HTTPConnection, settings: Settings, also: bytes = b"") -> None:
    """`also` is a key that came some other way, for clients that cannot set a header."""
    if not settings.api_key:
        return
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    headers = [connection.headers.get("x-api-key", ""), token if scheme.lower() == "bearer" else ""]
    offered = [also, *(header.strip().encode("latin-1") for header in headers)]
    if not any(compare_digest(key, settings.api_key.encode()) for key in offered):
        fault = "wrong" if any(offered) else "missing"
        raise UnauthorizedError(f"the API key is {fault}; send `Authorization: Bearer <key>`")


def check_origin(connection: HTTPConnection, settings: Settings) -> None:
    """Browsers apply no CORS to WebSockets, so the server must turn other sites away itself."""
    origin = connection.headers.get("origin")
    if origin is None or {origin, "*"} & set(settings.allowed_origins):
        return
    if origin.partition("://")[2].lower() != connection.headers.get("host", "").lower():
        raise ForbiddenError("pages from that origin may not open a stream; see --allow-origin")
