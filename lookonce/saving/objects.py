"""Save each detection by itself: as a row of a table, or as a picture."""

import csv
import math
from pathlib import Path

from lookonce.annotate import Outcome
from lookonce.saving.saver import QUALITY, Saver, picture_of, safe_name
from lookonce_client.results import Result, StreamResult

COLUMNS = (
    "source",
    "frame",
    "time",
    "label",
    "class_id",
    "confidence",
    "x1",
    "y1",
    "x2",
    "y2",
    "track_id",
)


class CsvSaver(Saver):
    def __init__(self, folder: Path, labels: tuple[str, ...]) -> None:
        super().__init__(folder, labels)
        path = folder / "detections.csv"
        self._file = path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
        self._rows = csv.writer(self._file)
        self._rows.writerow(COLUMNS)

    def add(self, outcome: Outcome, result: Result) -> None:
        when = (result.frame, result.time) if isinstance(result, StreamResult) else (None, None)
        for each in result.detections:
            what = _as_text(each.label), each.class_id, each.confidence, *each.box.xyxy
            self._rows.writerow([_as_text(outcome.source.name), *when, *what, each.track_id])
        self._file.flush()

    def close(self) -> None:
        self._file.close()


class CropSaver(Saver):
    def add(self, outcome: Outcome, result: Result) -> None:
        if not result.detections:
            return
        picture, stem = picture_of(outcome), self.stem_for(outcome)
        for number, each in enumerate(result.detections, 1):
            x1, y1, x2, y2 = each.box.xyxy
            left, top = math.floor(x1), math.floor(y1)
            crop = picture.crop(
                (left, top, max(math.ceil(x2), left + 1), max(math.ceil(y2), top + 1))
            )
            crop.save(self.new_file(safe_name(each.label), f"{stem}_{number}.jpg"), quality=QUALITY)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return (
        f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1] in "\t\r" else cell
    )
