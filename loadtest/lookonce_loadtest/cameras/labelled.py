"""Clips whose people are labelled, as MOTChallenge labels them, and their true crossings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lookonce_client.options import Point
from lookonce_client.results import Ways
from lookonce_models.errors import DatasetError
from lookonce_models.postprocess.boxes import corner
from lookonce_models.utils.arrays import Floats, Ints
from lookonce_models.utils.files import read_lines
from lookonce_models.video.locations import SUFFIXES
from lookonce_models.video.reading import Video

Ends = tuple[Point, Point]

UPRIGHT: dict[str, Ends] = {f"x{n}": ((n / 10, 0), (n / 10, 1)) for n in range(2, 9)}
LEVEL: dict[str, Ends] = {f"y{n}": ((0, n / 10), (1, n / 10)) for n in range(4, 8)}
# Whether someone who turns on a line has crossed it is open, so the truth is a range: the counts
# with each of these shares of the picture as "clear of the line".
CLEARANCES = (0.05, 0.015)


@dataclass(frozen=True, eq=False)
class Clip:
    """A row for each labelled box, in the order of the frames. Those count from 0."""

    path: Path
    lines: Mapping[str, Ends]
    frames: Ints
    ids: Ints
    # In fractions of the picture.
    xyxy: Floats

    @classmethod
    def read(cls, path: Path, lines: Mapping[str, Ends]) -> Self:
        labels = path.with_suffix(".txt")
        try:
            rows = np.loadtxt(
                read_lines(labels), np.float32, delimiter=",", usecols=range(7), ndmin=2
            )
        except ValueError:
            raise DatasetError(
                f"{labels}: expected rows of frame, id, left, top, width, height and a flag"
            ) from None
        rows = rows[rows[:, 6] != 0]
        rows = rows[rows[:, 0].argsort(kind="stable")]
        with Video(path) as video:
            height, width = next(video.frames()).brightness().shape
        xyxy = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]) / corner(width, height)
        return cls(path, lines, rows[:, 0].astype(np.intp) - 1, rows[:, 1].astype(np.intp), xyxy)

    def crossings(self, line: str, clearance: float) -> Ways:
        (x, y), (other_x, _) = self.lines[line]
        middles, bottoms = (self.xyxy[:, 0] + self.xyxy[:, 2]) / 2, self.xyxy[:, 3]
        past = middles - x if x == other_x else y - bottoms
        is_clear = abs(past) >= clearance
        steps = [np.diff(np.sign(past[is_clear & (self.ids == each)])) for each in set(self.ids)]
        return {
            "in": sum(int((each > 0).sum()) for each in steps),
            "out": sum(int((each < 0).sum()) for each in steps),
        }

    def miscounts(self, counts: Mapping[str, Ways]) -> int:
        """How far these lines' counts are from their true ranges, over both directions."""
        total = 0
        for line, ways in counts.items():
            truths = [self.crossings(line, each) for each in CLEARANCES]
            for way, count in ways.items():
                least, most = sorted(each[way] for each in truths)
                total += max(least - count, count - most, 0)
        return total


def clips_in(folder: Path, with_level_lines: list[str]) -> list[Clip]:
    """The videos that have a `.txt` of their own name."""
    videos = [each for each in sorted(folder.iterdir()) if each.suffix.lower() in SUFFIXES]
    videos = [each for each in videos if each.with_suffix(".txt").exists()]
    if not videos:
        raise DatasetError(f"{folder} has no video with a .txt of its tracks beside it")
    if unknown := set(with_level_lines) - {each.stem for each in videos}:
        raise DatasetError(f"{folder} has no labelled video named {min(unknown)}")
    return [
        Clip.read(each, UPRIGHT | LEVEL if each.stem in with_level_lines else UPRIGHT)
        for each in videos
    ]
