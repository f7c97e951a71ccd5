"""COCO: one JSON file for each split."""

import re
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ValidationError

from lookonce_models.datasets.common import ImageIndex, split_named_in
from lookonce_models.datasets.sample import WHOLE, Annotation, Entry, Listing, Splits
from lookonce_models.errors import DatasetError, explain
from lookonce_models.utils.files import files_under, read_text

Id = int | str
# Published data sets keep these beside their `instances_*.json`.
OTHER_TASKS = ("captions", "person_keypoints", "image_info", "panoptic", "stuff")
MAX_OTHER_FILE_BYTES = 1_000_000


class Category(BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True):
    id: Id
    name: str
    supercategory: object = None


class ImageEntry(BaseModel):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class Instance(BaseModel):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = None


class Document(BaseModel):
    categories: list[Category]
    images: list[ImageEntry]
    annotations: list[object]


def find_splits(path: Path) -> Splits:
    if path.is_file():
        folder = path.absolute().parent
        root = folder.parent if folder.name.lower() == "annotations" else folder
        return {WHOLE: partial(_read, root, path)}
    files: dict[str, Path] = {}
    for file in files_under(path, [".json"]):
        if not file.name.startswith(OTHER_TASKS) and _may_be_coco(file):
            split = split_named_in(file.relative_to(path)) or WHOLE
            if files.setdefault(split, file) != file:
                raise DatasetError(f"{path} holds {files[split].name} and {file.name}; name one")
    return {split: partial(_read, path, file) for split, file in files.items()}


def _may_be_coco(path: Path) -> bool:
    """Rule out the small JSON files that tools leave. A large one is not read twice to find out."""
    if not path.is_file() or not 0 < path.stat().st_size < MAX_OTHER_FILE_BYTES:
        return True
    return bool(re.search(r'"(images|annotations|categories)"', read_text(path)))


def _read(root: Path, path: Path) -> Listing:
    text = read_text(path)
    try:
        document = Document.model_validate_json(text)
    except ValidationError as error:
        raise DatasetError(f"{path}: {explain(error)}") from None

    categories = [each for each in document.categories if not _is_group(each, document)]
    labels = tuple(dict.fromkeys(category.name for category in categories))
    class_ids = {str(each.id): labels.index(each.name) for each in categories}
    annotations: dict[str, list[Annotation]] = {str(each.id): [] for each in document.images}
    if len(annotations) != len(document.images):
        raise DatasetError(f"{path}: two images have the same id")
    lines = _annotation_lines(text)
    for index, entry in enumerate(document.annotations):
        where = f"{path}:{lines[min(index, len(lines) - 1)]} (annotation {index + 1})"
        try:
            instance = Instance.model_validate(entry)
            x, y, width, height = instance.bbox
            class_id, xyxy = class_ids[str(instance.category_id)], (x, y, x + width, y + height)
            annotation = Annotation(where, class_id, xyxy, crowd=bool(instance.iscrowd))
            annotations[str(instance.image_id)].append(annotation)
        except ValidationError as error:
            raise DatasetError(f"{where}: {explain(error)}") from None
        except KeyError as error:
            raise DatasetError(f"{where}: no image or category has the id {error}") from None

    files = ImageIndex(root)
    near = (*path.parts, path.stem.rpartition("_")[2])
    entries = [
        Entry(
            files.find(each.file_name, str(path), near),
            annotations[str(each.id)],
            (each.width or 0, each.height or 0),
        )
        for each in document.images
    ]
    return labels, entries


def _is_group(category: Category, document: Document) -> bool:
    """Whether this is the row that Roboflow adds, as the supercategory of all the classes."""
    if str(category.id) != "0" or category.supercategory != "none":
        return False
    parents = {str(each.supercategory) for each in document.categories if each is not category}
    entries = (each for each in document.annotations if isinstance(each, dict))
    used = (str(each.get("category_id")) == "0" for each in entries)
    return parents == {category.name} and not any(used)


def _annotation_lines(text: str) -> list[int]:
    """The line of each annotation's `category_id`, since a JSON parser keeps no positions."""
    marks = re.findall(r'\n|"category_id"', text)
    positions = (position for position, mark in enumerate(marks) if mark != "\n")
    return [position - earlier + 1 for earlier, position in enumerate(positions)] or [1]
