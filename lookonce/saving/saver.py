"""What every form of saving needs: a folder of its own, and a safe name for each image."""

import re
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from PIL import Image

from lookonce.annotate import Outcome
from lookonce_client.results import Result, StreamResult
from lookonce_models.imaging.orientation import NO_TURN, turn_of
from lookonce_models.imaging.sources import open_any
from lookonce_models.utils.files import numbered

WIDELY_READ = (".jpg", ".jpeg", ".png")
QUALITY, LONGEST_NAME_BYTES = 95, 200


class Saver(ABC):
    def __init__(self, folder: Path, labels: tuple[str, ...]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.labels = folder, labels
        self._taken = {"classes"}  # YOLO's `classes.txt` lies among the label files.

    @abstractmethod
    def add(self, outcome: Outcome, result: Result) -> None:
        """Save one image's or frame's result."""

    def close(self) -> None:  # noqa: B027 (most have nothing to finish)
        """Write whatever is still to be written."""

    def stem_for(self, outcome: Outcome) -> str:
        """A name that no other image has. Readers match images with labels by it."""
        source, result = outcome.source, outcome.result
        stem = safe_name(Path(source.name).stem if source.is_file else source.name)
        stem += f"-{result.frame:06}" if isinstance(result, StreamResult) else ""
        unique = next(each for each in numbered(stem) if each.casefold() not in self._taken)
        self._taken.add(unique.casefold())
        return unique

    def copy_image(self, outcome: Outcome, subfolder: str) -> Path:
        """Put the image into the data set: as it is if every tool reads it alike, or as a JPEG."""
        image = outcome.image
        is_file = isinstance(image, Path) and image.suffix.lower() in WIDELY_READ
        is_file = is_file and turn_of(open_any(image).metadata) == NO_TURN
        suffix = Path(outcome.source.name).suffix if is_file else ".jpg"
        path = self.new_file(subfolder, self.stem_for(outcome) + suffix)
        if is_file:
            shutil.copyfile(outcome.source.name, path)
        else:
            picture_of(outcome).save(path, quality=QUALITY)
        return path

    def new_file(self, subfolder: str, name: str) -> Path:
        (self.folder / subfolder).mkdir(exist_ok=True)
        return self.folder / subfolder / name


def picture_of(outcome: Outcome) -> Image.Image:
    return Image.fromarray(open_any(outcome.image).decode().pixels)


def safe_name(text: str) -> str:
    """Text that is one visible file's name on any system, and that XML can hold."""
    printable = "".join(each if each.isprintable() else "_" for each in text)
    name = re.sub(r'[<>:"/\\|?*]+|^[. ]+|[. ]+$', "_", printable)
    return name.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore") or "_"
