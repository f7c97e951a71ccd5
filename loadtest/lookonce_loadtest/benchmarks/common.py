"""The images, measurements and tables that the benchmarks share."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, takewhile
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Self, TypeVar

from lookonce_loadtest import image_files
from lookonce_loadtest.plan import Plan
from lookonce_loadtest.reports import Summary
from lookonce_loadtest.run import run_load
from lookonce_models.errors import UnavailableError

SMALL, FULL_HD, TWELVE_MEGAPIXELS = "500 px", "1080p", "12 MP"
CLIENTS = 16
LARGE_COPIES = 4

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


def photos_by_size(folder: Path) -> dict[str, tuple[bytes, ...]]:
    small = image_files.read_images(folder)
    sizes = {FULL_HD: (1920, 1080), TWELVE_MEGAPIXELS: (4000, 3000)}
    return {SMALL: small} | {
        name: tuple(image_files.at_size(data, size) for data in small[:LARGE_COPIES])
        for name, size in sizes.items()
    }


def measure(plan: Plan) -> Summary:
    """Run the plan after a warm-up. Raises if any request fails."""
    summary = run_load(replace(plan, warm_up=plan.seconds / 4))
    if summary.errors or not summary.answered:
        raise UnavailableError(f"requests failed during the benchmark: {summary.errors}")
    return summary


@dataclass(frozen=True, order=True)
class Figure:
    """The mean of several rounds, and half the range between the lowest and the highest."""

    mean: float
    spread: float

    @classmethod
    def of(cls, rounds: Sequence[float]) -> Self:
        return cls(fmean(rounds), (max(rounds) - min(rounds)) / 2)

    def __str__(self) -> str:
        digits = 0 if self.mean >= 30 else 1 if self.mean >= 3 else 2
        return f"{self.mean:.{digits}f} ± {self.spread:.{digits}f}"


def take_turns(measures: Mapping[Key, Callable[[], float]], rounds: int) -> dict[Key, Figure]:
    """Each measure's figure. Short turns let a host whose speed drifts favour none."""
    figures = [[each() for each in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(Figure.of, zip(*figures, strict=True)), strict=True))


def rate_of(
    answer: Callable[[Iterable[Item]], Iterable[object]], seconds: float, items: Sequence[Item]
) -> float:
    """How many answers a second it gives, when it is fed the items round and round."""
    began = perf_counter()
    due = takewhile(lambda _: perf_counter() < began + seconds, cycle(items))
    return sum(1 for _ in answer(due)) / (perf_counter() - began)


def throughput(plan: Plan, images: tuple[bytes, ...]) -> float:
    return measure(replace(plan, images=images)).throughput


def lone_latency(plan: Plan) -> float:
    """The median latency of a single client, in ms."""
    return measure(replace(plan, clients=1, seconds=plan.seconds / 2)).latency_ms["p50"]


def print_row(*cells: object) -> None:
    """One row of a Markdown table, as soon as it is known."""
    shown = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)


def print_heading(titles: Sequence[str]) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
