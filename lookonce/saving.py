"""Save what `lookonce detect` finds in the forms that other tools read."""

import csv
import json
import math
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

import yaml
from lxml import etree
from lxml.builder import E
from PIL import Image

from lookonce.annotate import Outcome
from lookonce_client.results import Result, StreamResult
from lookonce_models.errors import OptionError
from lookonce_models.imaging.decoding import open_any
from lookonce_models.imaging.orientation import NO_TURN, turn_of
from lookonce_models.utils.files import numbered

WIDELY_READ = (".jpg", ".jpeg", ".png")
QUALITY, MAX_NAME_BYTES = 95, 200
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
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore") or "_"


class CocoSaver(Saver):
    def __init__(self, folder: Path, labels: tuple[str, ...]) -> None:
        super().__init__(folder, labels)
        self._images: list[dict[str, object]] = []
        self._annotations: list[dict[str, object]] = []

    def add(self, outcome: Outcome, result: Result) -> None:
        image_id, name = len(self._images) + 1, self.copy_image(outcome, "images").name
        self._images.append({"id": image_id, "file_name": name, **dict(result.image)})
        for each in result.detections:
            x1, y1, x2, y2 = each.box.xyxy
            width, height = round(x2 - x1, 1), round(y2 - y1, 1)
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": image_id,
                    "category_id": each.class_id + 1,
                    "bbox": [x1, y1, width, height],
                    "area": round(width * height, 2),
                    "iscrowd": 0,
                    "score": each.confidence,
                }
            )

    def close(self) -> None:
        document = {
            "info": {"description": "Model-labelled, by lookonce"},
            "categories": [
                {"id": index, "name": name} for index, name in enumerate(self.labels, 1)
            ],
            "images": self._images,
            "annotations": self._annotations,
        }
        (self.folder / "annotations.json").write_text(json.dumps(document))


class YoloSaver(Saver):
    def add(self, outcome: Outcome, result: Result) -> None:
        stem, rows = self.copy_image(outcome, "images").stem, []
        for each in result.detections:
            x1, x2 = (x / result.image.width for x in (each.box.x1, each.box.x2))
            y1, y2 = (y / result.image.height for y in (each.box.y1, each.box.y2))
            shares = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
            rows.append(f"{each.class_id} {' '.join(f'{share:.6f}' for share in shares)}\n")
        self.new_file("labels", f"{stem}.txt").write_text("".join(rows))

    def close(self) -> None:
        """Trainers read the YAML, and labelling tools the list."""
        description = {"train": "images", "val": "images", "names": dict(enumerate(self.labels))}
        (self.folder / "data.yaml").write_text(yaml.safe_dump(description, sort_keys=False))
        names = "".join(f"{' '.join(label.split())}\n" for label in self.labels)
        self.new_file("labels", "classes.txt").write_text(names, encoding="utf-8")


class VocSaver(Saver):
    def add(self, outcome: Outcome, result: Result) -> None:
        image, size = self.copy_image(outcome, "JPEGImages"), result.image
        document = E.annotation(
            E.filename(image.name), E.size(*_numbers(width=size.width, height=size.height, depth=3))
        )
        for each in result.detections:
            # VOC counts whole pixels from 1, and includes the last one.
            x1, y1, x2, y2 = map(round, each.box.xyxy)
            edges = _numbers(xmin=min(x1 + 1, x2), ymin=min(y1 + 1, y2), xmax=x2, ymax=y2)
            document.append(E.object(E.name(each.label), *_numbers(difficult=0), E.bndbox(*edges)))
        text = etree.tostring(document, encoding="utf-8", pretty_print=True)
        self.new_file("Annotations", f"{image.stem}.xml").write_bytes(text)


def _numbers(**values: int) -> list[etree._Element]:
    return [E(name, str(value)) for name, value in values.items()]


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
