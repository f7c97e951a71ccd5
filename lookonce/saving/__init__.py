"""Save what `lookonce detect` finds in the forms that other tools read."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from lookonce.annotate import Outcome
from lookonce.saving.datasets import CocoSaver, VocSaver, YoloSaver
from lookonce.saving.objects import CropSaver, CsvSaver
from lookonce.saving.saver import Saver
from lookonce_models.errors import OptionError

SAVERS: dict[str, type[Saver]] = {
    "coco": CocoSaver,
    "yolo": YoloSaver,
    "voc": VocSaver,
    "csv": CsvSaver,
    "crops": CropSaver,
}


def saving(
    outcomes: Iterable[Outcome], form: str, folder: Path, labels: tuple[str, ...]
) -> Generator[Outcome, None, None]:
    """Save each outcome as it passes. Closing the generator finishes the files."""
    # Labels may be corrected by hand, and a second run must not undo that.
    if folder.exists() and any(folder.iterdir()):
        raise OptionError(f"--save needs an --out folder that is new or empty; {folder} is not")
    with ExitStack() as stack:
        saver = None
        for outcome in outcomes:
            if not isinstance(outcome.result, Exception):
                # A run that finds no image must leave nothing in the way of the next.
                saver = saver or stack.enter_context(closing(SAVERS[form](folder, labels)))
                saver.add(outcome, outcome.result)
            yield outcome
