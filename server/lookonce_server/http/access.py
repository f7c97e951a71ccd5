"""Who may use the server: a client with the API key, and no other web site's page."""

from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from lookonce_models.errors import ForbiddenError, UnauthorizedError
from lookonce_server.http.errors import ErrorReplies
from lookonce_server.settings import Settings

LOCAL_NAMES = ("localhost", "*.localhost")
FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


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


def may_configure(connection: HTTPConnection, settings: Settings) -> bool:
    """Given its key. Without one, only this machine may, and a proxy brings others here."""
    is_forwarded = any(name in connection.headers for name in FORWARDING)
    has_proxy = is_forwarded or settings.root_path or settings.allowed_hosts
    return settings.api_key is not None or (_is_loopback(settings.host) and not has_proxy)


class SiteGuard:
    """Refuses a foreign `Origin` or `Host`.

    CORS only hides a reply, and does not apply to WebSockets at all. A site can also point its own
    name at 127.0.0.1, and so become the server's origin. Only `Host` shows that. Starlette's check
    of it knows no IPv6 literals and does not name its cause.
    """

    def __init__(self, app: ASGIApp, settings: Settings, replies: ErrorReplies) -> None:
        self._app, self._settings, self._replies = app, settings, replies
        self._hosts = (*LOCAL_NAMES, *(_name_in(host) for host in settings.allowed_hosts))
        is_private = settings.api_key is None and _is_loopback(settings.host)
        self._checks_host = is_private or bool(settings.allowed_hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (cause := self._objection(scope)):
            response = await self._replies.reply(HTTPConnection(scope), ForbiddenError(cause))
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._checks_host and not _is_known(host, self._hosts):
            return f"the server does not answer to {host[:100]!r}; see --allow-host"
        # A page cannot POST to a server whose key it lacks.
        is_open = scope.get("method") in ("POST", "PUT") and self._settings.api_key is None
        if origin is None or not (is_open or scope["type"] == "websocket"):
            return None
        own = (host.lower(), headers.get("x-forwarded-host", "").lower())
        if (
            {origin, "*"} & set(self._settings.allowed_origins)
            or headers.get("sec-fetch-site") == "same-origin"
            or (origin.partition("://")[2].lower() or origin) in own
        ):
            return None
        return f"pages from {origin[:100]!r} may not use the server; see --allow-origin"


@lru_cache(64)
def _is_known(host: str, patterns: tuple[str, ...]) -> bool:
    """An address, unlike a name, cannot be made to point elsewhere."""
    name = _name_in(host)
    with suppress(ValueError):
        return bool(ip_address(name))
    return not host or any(fnmatchcase(name, pattern) for pattern in patterns)


def _name_in(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
