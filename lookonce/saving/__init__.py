"""Save what `lookonce detect` finds in the forms that other tools read."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lookonce.annotate import Outcome
from lookonce.saving.datasets import CocoSaver, VocSaver, YoloSaver
from lookonce.saving.objects import CropSaver, CsvSaver
from lookonce.saving.saver import Saver

SAVERS: dict[str, type[Saver]] = {
    "coco": CocoSaver,
    "yolo": YoloSaver,
    "voc": VocSaver,
    "csv": CsvSaver,
    "crops": CropSaver,
}


@contextmanager
def saving(
    outcomes: Iterable[Outcome], form: str, folder: Path, labels: tuple[str, ...]
) -> Iterator[Iterator[Outcome]]:
    """Save each outcome as it passes. What has passed is whole on the disk, however this ends."""

    def saved(outcome: Outcome) -> Outcome:
        if not isinstance(outcome.result, Exception):
            saver.add(outcome, outcome.result)
        return outcome

    with closing(SAVERS[form](folder, labels)) as saver:
        yield map(saved, outcomes)
