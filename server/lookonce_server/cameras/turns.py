"""Share a model among cameras, when it cannot give each all of its looks."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# The others must still get some, or they would never find what is coming to their lines.
MAX_URGENT_IN_A_ROW = 4


class Turns:
    """Lets a few frames into a model's queue at once. Of those that wait, the urgent go first."""

    def __init__(self, places: int) -> None:
        self._free, self._urgent_in_a_row = places, 0
        self._urgent: deque[asyncio.Future[None]] = deque()
        self._others: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def take(self, is_urgent: bool) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        (self._urgent if is_urgent else self._others).append(turn)
        self._hand_out()
        try:
            await turn
            yield
        finally:
            self._free += not turn.cancelled()
            self._hand_out()

    def _hand_out(self) -> None:
        while self._free and (self._urgent or self._others):
            is_due = self._urgent_in_a_row >= MAX_URGENT_IN_A_ROW or not self._urgent
            waiting = self._others if self._others and is_due else self._urgent
            if not (turn := waiting.popleft()).cancelled():
                self._urgent_in_a_row = self._urgent_in_a_row + 1 if waiting is self._urgent else 0
                self._free -= 1
                turn.set_result(None)
