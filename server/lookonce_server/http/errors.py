"""Turn errors into HTTP replies."""

import asyncio
from time import monotonic
from urllib.parse import quote

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import Scope

from lookonce_client import errors
from lookonce_models.errors import drop_traceback

# 499 is seen only in logs and metrics.
STATUSES = errors.STATUSES | {ClientDisconnect: 499}
ERRORS: tuple[type[Exception], ...] = (*STATUSES, HTTPException, RequestValidationError)
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}
# Where a failed request's status and cause are left in its ASGI scope, for the log.
OUTCOME = "lookonce.outcome"
REFUSALS_A_SECOND, REFUSAL_BURST, MAX_HOLD = 250, 100, 2.0


class ErrorReplies:
    """The exception handler for every one of `ERRORS`."""

    def __init__(self) -> None:
        self._next_refusal = 0.0

    async def reply(self, connection: HTTPConnection, error: Exception) -> Response:
        drop_traceback(error)
        if isinstance(error, HTTPException):  # No such route, or no such method on it.
            if error.status_code == 404 and (location := _without_slash(connection.scope)):
                return RedirectResponse(location)
            status, detail, headers = error.status_code, error.detail, error.headers
        elif isinstance(error, RequestValidationError):
            [fault, *_] = error.errors()
            status, detail, headers = 422, f"{fault['loc'][-1]}: {fault['msg']}", None
        else:
            status = STATUSES[type(error)]
            detail, headers = str(error) or "the client left", HEADERS.get(status)
        connection.scope[OUTCOME] = status, detail
        if status == 503:
            await asyncio.sleep(self._hold())
        return JSONResponse(_wording(connection.scope, detail), status, headers)

    def _hold(self) -> float:
        """Pace a flood of refusals: clients that retry at once would leave no CPU to detect."""
        now = monotonic()
        earliest = now - REFUSAL_BURST / REFUSALS_A_SECOND
        due = max(self._next_refusal, earliest) + 1 / REFUSALS_A_SECOND
        self._next_refusal = min(due, now + MAX_HOLD)
        return self._next_refusal - now


def _without_slash(scope: Scope) -> str | None:
    """Where a path that ends in a slash should lead."""
    if not scope["path"].endswith("/"):
        return None
    query = scope["query_string"].decode("latin-1")
    # With two slashes in front, it would name another host.
    return f"/{quote(scope['path'].strip('/'))}" + (f"?{query}" if query else "")


def _wording(scope: Scope, detail: str) -> dict[str, object]:
    """Each protocol's clients look for the cause under their own key."""
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    if path.startswith("/v1/"):
        return {"success": False, "error": detail}
    return {"error" if path.startswith("/v2") else "detail": detail}
