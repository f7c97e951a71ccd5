"""A bound on something that requests hold for a while: queue places, bytes, streams."""

from collections.abc import Callable
from time import monotonic
from typing import Self

from lookonce_models.errors import TooLargeError, UnavailableError

# A sender has stalled if it takes longer than this for so many bytes.
SECONDS_UNTIL_STALLED, PROGRESS_BYTES = 1.0, 16 * 1024


class Limiter:
    """Bounds the sum of its shares. Only the event loop touches it, so it needs no lock."""

    def __init__(self, limit: int, what: str) -> None:
        self.limit, self.what, self.used = limit, what, 0
        self.senders: set[Share] = set()

    def check(self, amount: int = 1, asker: "Share | None" = None, claim: int = 0) -> list["Share"]:
        """Refuse `amount` more, or return the senders that must be evicted for it.

        A sender is evicted if it has stalled, or if it holds more than `claim`, which is what
        the asker will need in all.
        """
        excess = self.used + amount - self.limit
        if excess <= 0:
            return []
        stalled_before, evicted = monotonic() - SECONDS_UNTIL_STALLED, []
        for sender in sorted(
            self.senders - {asker}, key=lambda each: (each.progressed, -each.held)
        ):
            if sender.progressed < stalled_before or sender.held > max(claim, amount):
                evicted.append(sender)
                if (excess := excess - sender.held) <= 0:
                    return evicted
        raise self.refusal()

    def refusal(self) -> UnavailableError:
        return UnavailableError(f"the server is at its limit of {self.limit:,} {self.what}")


class Share:
    """What one client holds of a limit. As a context manager, it gives all back at the end."""

    def __init__(self, limiter: Limiter) -> None:
        self._limiter, self.held = limiter, 0
        self._progress, self.progressed = 0, 0.0
        self._on_evict: Callable[[], object] | None = None

    def hold(
        self, amount: int, on_evict: Callable[[], object] | None = None, expected: int = 0
    ) -> None:
        """Hold `amount` in all from now on, or refuse.

        A client that is still sending passes `on_evict`, which must stop it, and how much it has
        said that it will send.
        """
        limiter = self._limiter
        if amount > self.held:
            for sender in limiter.check(amount - self.held, self, max(amount, expected)):
                sender.evict()
        limiter.used += amount - self.held
        if not self.held or abs(amount - self._progress) >= PROGRESS_BYTES:
            self._progress, self.progressed = amount, monotonic()
        self.held, self._on_evict = amount, on_evict
        if on_evict and amount:
            limiter.senders.add(self)
        else:
            limiter.senders.discard(self)

    def evict(self) -> None:
        if on_evict := self._on_evict:
            self.hold(0)
            on_evict()

    def overdraw(self, amount: int) -> None:
        """Hold that much more, even past the limit."""
        self.held += amount
        self._limiter.used += amount

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hold(0)


def check_size(size: int, limit: int) -> None:
    """Refuse an image of more than `limit` bytes."""
    if size > limit:
        raise TooLargeError(f"the image is too large: the limit is {limit:,} bytes")
