"""Logs as JSON lines, in which no text from a client can forge another line."""

import logging
import os
import select
import threading
import time
import warnings
from collections import deque
from datetime import UTC, datetime
from typing import Literal

from pydantic_core import to_json

Level = Literal["info", "warning", "error"]

STANDARD_ERROR = 2
MAX_WAITING_LINES = 10_000
# Waking the writer for each line would cost the event loop a turn at the GIL.
SECONDS_BETWEEN_WRITES = 0.05
SECONDS_TO_FLUSH = 1.0
# Several workers share a pipe, which keeps only writes of up to this size in one piece.
WHOLE_WRITE = getattr(select, "PIPE_BUF", 512)


class JsonFormatter(logging.Formatter):
    """Formats a record as JSON, with any `extra={"fields": ...}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            # A file's name may hold bytes that are not text.
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            trace = self.formatException(record.exc_info)
            entry["traceback"] = trace.encode(errors="backslashreplace").decode()
        return to_json(entry, ensure_ascii=True).decode()


class DroppingHandler(logging.Handler):
    """Writes from a thread of its own, and drops lines rather than wait for their reader.

    It bypasses `sys.stderr`, whose lock a blocked write would hold when the process exits.
    """

    def __init__(self, descriptor: int = STANDARD_ERROR) -> None:
        super().__init__()
        self.dropped = 0
        self._descriptor = descriptor
        self._lines: deque[bytes] = deque()
        self._writing = threading.Lock()
        threading.Thread(target=self._keep_writing, name="lookonce-log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._lines) >= MAX_WAITING_LINES:
            self.dropped += 1
            return
        try:
            self._lines.append(f"{self.format(record)}\n".encode())
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_FLUSH
        while (self._lines or self._writing.locked()) and time.monotonic() < deadline:
            time.sleep(0.01)

    def _keep_writing(self) -> None:
        while True:
            time.sleep(SECONDS_BETWEEN_WRITES)
            with self._writing:
                while self._lines:
                    self._write(self._next_lines())

    def _next_lines(self) -> bytes:
        data = self._lines.popleft()
        while self._lines and len(data) + len(self._lines[0]) <= WHOLE_WRITE:
            data += self._lines.popleft()
        return data

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError:  # The reader has gone, or the disk is full.
            self.dropped += data.count(b"\n")


def log_as_json(level: Level, logger: str | None = None) -> None:
    """Make one logger, or by default all of them, write JSON lines."""
    handler, target = DroppingHandler(), logging.getLogger(logger)
    handler.setFormatter(JsonFormatter())
    target.handlers, target.propagate = [handler], False
    # At INFO, uvicorn would log a stream's query, and with it the API key.
    target.setLevel("ERROR" if level == "error" else "WARNING")
    logging.getLogger("lookonce").setLevel(level.upper())
    logging.captureWarnings(True)
    # One image's odd metadata can draw thousands of these.
    warnings.filterwarnings("ignore", module="PIL")


def dropped_lines() -> int:
    return sum(handler.dropped for handler in _handlers())


def flush() -> None:
    """Wait briefly for the log to be written, as before a process ends by a signal."""
    for handler in _handlers():
        handler.flush()


def _handlers() -> list[DroppingHandler]:
    handlers = (*logging.getLogger().handlers, *logging.getLogger("lookonce").handlers)
    return [handler for handler in handlers if isinstance(handler, DroppingHandler)]
