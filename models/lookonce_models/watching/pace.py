"""Tell when a camera is looked at too seldom for its counts to be trusted."""

from collections import deque

# The rate is taken over this long, and over at least this many looks.
SECONDS_MEASURED, MIN_LOOKS = 5.0, 4
# As shares of the rate that was asked for. The gap keeps a camera from flapping between the two.
SLOW_BELOW, RECOVERED_FROM = 0.7, 0.85


class Pace:
    def __init__(self, fps: float) -> None:
        self.wanted, self.is_slow = fps, False
        self._times: deque[float] = deque()

    @property
    def fps(self) -> float:
        times = self._times
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0

    def look(self, time: float) -> bool:
        """Count a look, and return whether `is_slow` has changed."""
        times, was_slow = self._times, self.is_slow
        if times and time <= times[-1]:  # The clock was set back.
            times.clear()
        times.append(time)
        while len(times) > MIN_LOOKS and time - times[1] >= SECONDS_MEASURED:
            times.popleft()
        if len(times) >= MIN_LOOKS and time - times[0] >= SECONDS_MEASURED:
            self.is_slow = self.fps < (RECOVERED_FROM if was_slow else SLOW_BELOW) * self.wanted
        return self.is_slow != was_slow
