"""Time the stages that one image goes through."""

from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self._last = perf_counter()
        self._seconds = {"decode": 0.0, "queue": 0.0, "inference": 0.0, "postprocess": 0.0}

    def lap(self, stage: str) -> None:
        """Add the time since the previous lap to `stage`."""
        now = perf_counter()
        self._seconds[stage] += now - self._last
        self._last = now

    def milliseconds(self) -> dict[str, float]:
        stages = self._seconds | {"total": sum(self._seconds.values())}
        return {stage: round(1000 * seconds, 2) for stage, seconds in stages.items()}
