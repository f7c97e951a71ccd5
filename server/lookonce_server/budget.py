"""A bound on something that requests hold for a while: queue places, bytes, streams."""

from collections.abc import Callable

from lookonce_models.errors import UnavailableError


class Budget:
    """Only the event loop touches it, so it needs no lock."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what, self.used = limit, what, 0

    def check(self, amount: int = 1) -> None:
        if self.used + amount > self._limit:
            raise UnavailableError(f"the server is at its limit of {self._limit:,} {self._what}")

    def account(self) -> "Account":
        return Account(self)


class Account:
    """`with` gives a function that takes an amount, or refuses. All is given back at the end."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._taken = budget, 0

    def __enter__(self) -> Callable[[int], None]:
        return self._take

    def __exit__(self, *_: object) -> None:
        self._budget.used -= self._taken

    def _take(self, amount: int) -> None:
        self._budget.check(amount)
        self._budget.used += amount
        self._taken += amount
