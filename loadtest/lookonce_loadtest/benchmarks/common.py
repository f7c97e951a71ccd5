"""The images, measurements and tables that the benchmarks share."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from lookonce_loadtest import image_files
from lookonce_loadtest.plan import Plan
from lookonce_loadtest.recorder import Summary
from lookonce_loadtest.run import run_load
from lookonce_models.errors import UnavailableError

SMALL, FULL_HD, TWELVE_MEGAPIXELS = "500 px", "1080p", "12 MP"
CLIENTS = 16
LARGE_COPIES = 4

Key = TypeVar("Key", bound=Hashable)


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


def take_turns(measures: Mapping[Key, Callable[[], float]], rounds: int) -> dict[Key, float]:
    """The mean of each measure. Short turns let a host whose speed drifts favour none."""
    figures = [[each() for each in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(fmean, zip(*figures, strict=True)), strict=True))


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
