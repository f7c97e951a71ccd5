"""Print, as JSON, each image's labels and boxes as other tools read the sets in a folder."""

import json
import sys
from pathlib import Path

import supervision
from datumaro import Dataset, Environment
from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset


def by_datumaro(folder, form):
    """CVAT first has the format detected, and then imports it."""
    assert form in Environment().detect_dataset(str(folder))
    dataset = Dataset.import_from(str(folder), form)
    names = dataset.get_label_cat_names()
    for item in dataset:
        assert item.media.data is not None
        boxes = [each for each in item.annotations if each.type.name == "bbox"]
        yield [(names[each.label], *map(float, each.points)) for each in boxes]


def by_ultralytics(folder):
    data = check_det_dataset(str(folder / "data.yaml"))
    for split in ("train", "val"):
        for image in YOLODataset(data[split], data=data, augment=False).labels:
            centres, sizes = (image["bboxes"].reshape(-1, 2, 2) * image["shape"][::-1]).swapaxes(
                0, 1
            )
            rows = zip(image["cls"][:, 0], centres - sizes / 2, centres + sizes / 2, strict=True)
            yield [(data["names"][int(number)], *start, *end) for number, start, end in rows]


def by_supervision(dataset):
    for _, _, found in dataset:
        rows = zip(found.class_id, found.xyxy.tolist(), strict=True)
        yield [(dataset.classes[class_id], *box) for class_id, box in rows]


coco, voc, yolo = (Path(sys.argv[1], form) for form in ("coco", "voc", "yolo"))
sets = supervision.DetectionDataset
read = {
    "datumaro coco": by_datumaro(coco, "coco_instances"),
    "datumaro voc": by_datumaro(voc, "voc"),
    "datumaro yolo": by_datumaro(yolo, "yolo"),
    "ultralytics yolo": by_ultralytics(yolo),
    "supervision coco": by_supervision(
        sets.from_coco(f"{coco}/images", f"{coco}/annotations/instances_default.json")
    ),
    "supervision voc": by_supervision(
        sets.from_pascal_voc(f"{voc}/JPEGImages", f"{voc}/Annotations")
    ),
    "supervision yolo": by_supervision(
        sets.from_yolo(f"{yolo}/images", f"{yolo}/labels", f"{yolo}/data.yaml")
    ),
}
print(json.dumps({name: list(images) for name, images in read.items()}))
