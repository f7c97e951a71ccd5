"""Save images and their detections as a COCO, YOLO or VOC data set."""

import json
from pathlib import Path

import yaml
from lxml import etree
from lxml.builder import E

from lookonce.annotate import Outcome
from lookonce.saving.saver import Saver
from lookonce_client.results import Result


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
