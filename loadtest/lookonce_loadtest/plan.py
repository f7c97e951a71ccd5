"""What a load test sends, how hard, and when."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import count
from time import perf_counter
from typing import Literal

# `v2` is the Open Inference Protocol's binary form.
Body = Literal["raw", "multipart", "base64", "v2"]


@dataclass(frozen=True)
class Plan:
    """A load test's settings. Without a `rate`, each client sends when its last answer is back."""

    url: str
    images: tuple[bytes, ...]
    clients: int = 8
    # Images a second in all, sent on schedule however slow the answers are.
    rate: float | None = None
    stream: bool = False
    body: Body = "raw"
    seconds: float = 10.0
    warm_up: float = 1.0
    timeout: float = 10.0
    api_key: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}


async def due_times(first: float, last: float, rate: float) -> AsyncIterator[float]:
    """Yield each moment once it has come. A late consumer still learns when it was due."""
    for index in count():
        due = first + index / rate
        if max(due, perf_counter()) >= last:
            return
        await asyncio.sleep(0)  # Even a sender that is behind must let answers be read.
        # An event loop's timers may fire up to a millisecond early.
        while (wait := due - perf_counter()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(max(wait, 0.001))
        yield due
