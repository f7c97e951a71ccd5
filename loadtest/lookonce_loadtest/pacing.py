"""A fixed arrival rate."""

import asyncio
from collections.abc import AsyncIterator
from itertools import count
from time import perf_counter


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
