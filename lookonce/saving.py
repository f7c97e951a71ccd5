"""Save what `lookonce detect` finds in the forms that other tools read."""

import csv
import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from io import StringIO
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
from lookonce_models.labels import class_ids
from lookonce_models.utils.files import numbered, replacing, write_text
from lookonce_models.utils.spreadsheets import as_text

WIDELY_READ = (".jpg", ".jpeg", ".png")
QUALITY, MAX_NAME_BYTES = 95, 200
# CVAT's name for the one split of an undivided data set.
SPLIT = "default"
# One in so many of a YOLO set's images is for validation.
VALIDATION_STEP = 5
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
    def __init__(self, folder: Path, labels: Mapping[int, str]) -> None:
        """`labels` are those of the classes that were looked for, by class id."""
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
        path = self.folder / subfolder / (self.stem_for(outcome) + suffix)
        with replacing(path) as draft:
            if is_file:
                shutil.copyfile(outcome.source.name, draft)
            else:
                Image.fromarray(open_any(image).decode().pixels).save(draft, quality=QUALITY)
        return path


def safe_name(text: str) -> str:
    """Text that is one visible file's name on any system, and that XML or a list can hold."""
    printable = "".join(each if each.isprintable() else "_" for each in text)
    short = printable.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return re.sub(r'[<>:"/\\|?*]+|^[. #]+|[. ]+$', "_", short) or "_"


class CocoSaver(Saver):
    def __init__(self, folder: Path, labels: Mapping[int, str]) -> None:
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
                    "segmentation": [],
                    "iscrowd": 0,
                    "score": each.confidence,
                }
            )

    def close(self) -> None:
        document = {
            "info": {"description": "Model-labelled, by lookonce"},
            "categories": [{"id": index + 1, "name": name} for index, name in self.labels.items()],
            "images": self._images,
            "annotations": self._annotations,
        }
        write_text(self.folder / f"annotations/instances_{SPLIT}.json", json.dumps(document))


class YoloSaver(Saver):
    def __init__(self, folder: Path, labels: Mapping[int, str]) -> None:
        super().__init__(folder, labels)
        self._numbers = {class_id: number for number, class_id in enumerate(labels)}
        self._photos: list[str] = []
        self._frames: dict[str, list[str]] = defaultdict(list)

    def add(self, outcome: Outcome, result: Result) -> None:
        image, rows = self.copy_image(outcome, "images"), []
        for each in result.detections:
            x1, x2 = (x / result.image.width for x in (each.box.x1, each.box.x2))
            y1, y2 = (y / result.image.height for y in (each.box.y1, each.box.y2))
            shares = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
            box = " ".join(f"{share:.6f}" for share in shares)
            rows.append(f"{self._numbers[each.class_id]} {box}")
        _write_lines(self.folder / f"labels/{image.stem}.txt", rows)
        is_frame = isinstance(result, StreamResult)
        (self._frames[outcome.source.name] if is_frame else self._photos).append(image.name)

    def close(self) -> None:
        """Trainers read the YAML, and labelling tools the list."""
        # Neighbouring frames are nearly the same picture, so a video gives its end.
        val = self._photos[1::VALIDATION_STEP]
        for frames in self._frames.values():
            val += frames[len(frames) - len(frames[1::VALIDATION_STEP]) :]
        train = set(self._photos).union(*self._frames.values()).difference(val)
        description: dict[str, object] = {}
        for split, images in {"train": train, "val": val}.items():
            description[split] = f"{split}.txt" if images else None
            if images:
                lines = (f"./images/{name}" for name in sorted(images))
                _write_lines(self.folder / f"{split}.txt", lines)
        description["names"] = dict(enumerate(self.labels.values()))
        write_text(self.folder / "data.yaml", yaml.safe_dump(description, sort_keys=False))
        names = (" ".join(label.split()) for label in self.labels.values())
        _write_lines(self.folder / "labels/classes.txt", names)


class VocSaver(Saver):
    def __init__(self, folder: Path, labels: Mapping[int, str]) -> None:
        super().__init__(folder, labels)
        self._stems: list[str] = []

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
        text = etree.tostring(document, encoding="unicode", pretty_print=True)
        write_text(self.folder / f"Annotations/{image.stem}.xml", text)
        self._stems.append(image.stem)

    def close(self) -> None:
        """Without the JSON, datumaro knows only VOC's own twenty classes."""
        _write_lines(self.folder / f"ImageSets/Main/{SPLIT}.txt", self._stems)
        write_text(
            self.folder / "dataset_meta.json", json.dumps({"labels": [*self.labels.values()]})
        )


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text(path, "".join(f"{line}\n" for line in lines))


def _numbers(**values: int) -> list[etree._Element]:
    return [E(name, str(value)) for name, value in values.items()]


class CsvSaver(Saver):
    """A camera's table must be readable while it grows, so it grows by whole images."""

    def __init__(self, folder: Path, labels: Mapping[int, str]) -> None:
        super().__init__(folder, labels)
        self._path = folder / "detections.csv"
        with replacing(self._path) as draft:  # Without the mark, Excel guesses another encoding.
            draft.write_bytes(BOM_UTF8 + _as_csv([COLUMNS]))

    def add(self, outcome: Outcome, result: Result) -> None:
        when = (result.frame, result.time) if isinstance(result, StreamResult) else (None, None)
        rows, size = [], self._path.stat().st_size
        for each in result.detections:
            what = as_text(each.label), each.class_id, each.confidence, *each.box.xyxy
            rows.append([as_text(outcome.source.name), *when, *what, each.track_id])
        try:
            with self._path.open("ab") as file:
                file.write(_as_csv(rows))
        except OSError:
            os.truncate(self._path, size)
            raise


class CropSaver(Saver):
    def add(self, outcome: Outcome, result: Result) -> None:
        if not result.detections:
            return
        stem, crops = self.stem_for(outcome), result.crops(outcome.image)
        for number, (each, crop) in enumerate(zip(result.detections, crops, strict=True), 1):
            with replacing(self.folder / safe_name(each.label) / f"{stem}_{number}.jpg") as draft:
                crop.save(draft, quality=QUALITY)


def _as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := StringIO()).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


SAVERS: dict[str, type[Saver]] = {
    "coco": CocoSaver,
    "yolo": YoloSaver,
    "voc": VocSaver,
    "csv": CsvSaver,
    "crops": CropSaver,
}


def saving(
    outcomes: Iterable[Outcome],
    form: str,
    folder: Path,
    labels: tuple[str, ...],
    classes: Sequence[str] | None = None,
) -> Generator[Outcome, None, None]:
    """Save each outcome as it passes. Closing the generator finishes the files."""
    # Labels may be corrected by hand, and a second run must not undo that.
    if folder.exists() and any(folder.iterdir()):
        raise OptionError(f"--save needs an --out folder that is new or empty; {folder} is not")
    ids = sorted(set(class_ids(classes, labels))) or range(len(labels))
    sought = {each: labels[each] for each in ids}
    with ExitStack() as stack:
        saver = None
        for outcome in outcomes:
            if not isinstance(outcome.result, Exception):
                # A run that finds no image must leave nothing in the way of the next.
                saver = saver or stack.enter_context(closing(SAVERS[form](folder, sought)))
                saver.add(outcome, outcome.result)
            yield outcome
