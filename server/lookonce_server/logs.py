"""Logs as JSON lines, in which no text from a client can forge another line."""

import asyncio
import logging
import sys
from collections.abc import Mapping
from datetime import UTC, datetime

from pydantic_core import to_json

SECONDS_BETWEEN_WRITES = 0.05


def json_line(level: str, message: str, fields: Mapping[str, object]) -> str:
    entry = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    return to_json(entry, ensure_ascii=True).decode()


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        # A file's name may hold bytes that are not text.
        message = record.getMessage().encode(errors="backslashreplace").decode()
        return json_line(record.levelname.lower(), message, fields)


class RequestLog:
    """Writes its lines in bunches: through `logging`, they cost a twelfth of a cheap request."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, fields: Mapping[str, object]) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(SECONDS_BETWEEN_WRITES, self.flush)
        self._lines.append(json_line("info", "request", fields) + "\n")

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        # Several workers share a pipe, which keeps only writes of up to 4 KiB in one piece.
        for start in range(0, len(lines), 8):
            sys.stderr.write("".join(lines[start : start + 8]))


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # At INFO, uvicorn would log a stream's query, and with it the API key.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("lookonce").setLevel(logging.INFO)
    logging.captureWarnings(True)
