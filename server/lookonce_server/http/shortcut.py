"""Take a POST straight to its route."""

from collections.abc import Iterable

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from lookonce_server.http.errors import ERRORS, ErrorReplies, route_path


class Shortcut:
    """Every POST route takes only the request and returns a response.

    FastAPI's inner layers do nothing for such a route, and cost a tenth of a cheap request.
    """

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute], replies: ErrorReplies) -> None:
        self._app, self._replies = app, replies
        self._routes = [
            route
            for route in routes
            if isinstance(route, APIRoute) and "POST" in (route.methods or ())
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (route := self._match(scope)):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            response = await route.endpoint(request)
        except ERRORS as error:
            response = await self._replies.reply(request, error)
        await response(scope, receive, send)

    def _match(self, scope: Scope) -> APIRoute | None:
        if scope.get("method") == "POST":
            path = route_path(scope)
            for route in self._routes:
                if match := route.path_regex.match(path):
                    scope["route"], scope["path_params"] = route, match.groupdict()
                    return route
        return None
