"""A bound on something that requests hold for a while: queue places, bytes, streams."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lookonce_models.errors import UnavailableError


class Budget:
    """Only the event loop touches it, so it needs no lock."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what, self._used = limit, what, 0

    def check(self, amount: int = 1) -> None:
        if self._used + amount > self._limit:
            raise UnavailableError(f"the server is at its limit of {self._limit:,} {self._what}")

    @contextmanager
    def account(self) -> Iterator[Callable[[int], None]]:
        """Yield a function that takes an amount, or refuses. All is given back at the end."""
        taken = 0

        def take(amount: int) -> None:
            nonlocal taken
            self.check(amount)
            self._used += amount
            taken += amount

        try:
            yield take
        finally:
            self._used -= taken
