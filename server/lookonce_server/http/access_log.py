"""Give every request an id, a count in the metrics and a line in the log."""

import logging
import random
import re
from time import perf_counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lookonce_server.http.errors import OUTCOME
from lookonce_server.metrics import Metrics

USABLE_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
POLLED = ("/healthz", "/readyz", "/metrics", "/cameras", "/cameras/{name}/snapshot.jpg")
# The messages that begin a reply, with the status that those without one stand for.
REPLY_STARTS = {
    "http.response.start": 0,
    "websocket.http.response.start": 0,
    "websocket.accept": 101,
}

log = logging.getLogger("lookonce.access")


class AccessLog:
    def __init__(self, app: ASGIApp, metrics: Metrics, logs_requests: bool) -> None:
        self._app, self._metrics, self._logs_requests = app, metrics, logs_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        started, status = perf_counter(), 500
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not USABLE_ID.fullmatch(request_id):
            request_id = f"{random.getrandbits(64):016x}"

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] in REPLY_STARTS:
                status = REPLY_STARTS[message["type"]] or message["status"]
                headers = message.get("headers") or []
                message["headers"] = [*headers, (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            self._record(scope, request_id, status, perf_counter() - started)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        status, detail = scope.get(OUTCOME, (status, ""))
        # The route's pattern, not the path: a path is whatever a client typed.
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.count_request(route, status)
        if not self._logs_requests or (route in POLLED and status == 200):
            return
        fields: dict[str, object] = {
            "request_id": request_id,
            "method": scope.get("method", "GET"),
            "route": route,
            "status": status,
            "ms": round(1000 * seconds, 1),
        }
        if detail:
            fields["detail"] = detail[:200]
        log.info("request", extra={"fields": fields})
