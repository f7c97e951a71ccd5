"""PASCAL VOC: one XML file for each image."""

from functools import partial
from pathlib import Path

from lxml import etree

from lookonce_models.datasets.common import SPLIT_NAME, ImageIndex, by_split, number
from lookonce_models.datasets.sample import Annotation, Entry, Listing, Splits
from lookonce_models.errors import DatasetError
from lookonce_models.utils.files import files_under, read_lines

PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True)


def find_splits(root: Path) -> Splits:
    lists = files_under(root / "ImageSets" / "Main", [".txt"])
    # The other lists, such as `dog_train.txt`, are for VOC's classification task.
    if lists := [path for path in lists if "_" not in path.stem]:
        named = {SPLIT_NAME.sub(r"\1", path.stem.lower()): path for path in lists}
        return {name: partial(_read_listed, root, path) for name, path in named.items()}
    if nested := sorted(root.glob("*/ImageSets")):
        raise DatasetError(f"{root} holds data sets; name one, such as {nested[0].parent}")
    splits = by_split(files_under(root, [".xml"]), root)
    return {name: partial(_read, root, paths) for name, paths in splits.items()}


def _read_listed(root: Path, listing: Path) -> Listing:
    return _read(root, [root / "Annotations" / f"{name}.xml" for name in read_lines(listing)])


def _read(root: Path, paths: list[Path]) -> Listing:
    images = ImageIndex(root)
    documents = [_parse(path) for path in paths]
    objects = (node for document in documents for node in document.iterfind("object"))
    labels = tuple(sorted({_text(node, "name") for node in objects}))
    entries = []
    for path, document in zip(paths, documents, strict=True):
        # The file's own name is surer than its <filename>, which renaming leaves behind.
        image = images.find(path.name, str(path), near=path.parts)
        width, height = (
            number(document.findtext(f"size/{side}") or 0, _where(document))
            for side in ("width", "height")
        )
        annotations = [_annotation(node, labels) for node in document.iterfind("object")]
        entries.append(Entry(image, annotations, (width, height)))
    return labels, entries


def _parse(path: Path) -> etree._Element:
    try:
        document = etree.fromstring(path.read_bytes(), PARSER, base_url=str(path))
    except etree.XMLSyntaxError as error:
        raise DatasetError(f"{path}:{error.lineno}: {error.msg}") from None
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}") from None
    if document.tag != "annotation":
        raise DatasetError(f"{_where(document)}: expected <annotation>; got <{document.tag}>")
    return document


def _annotation(node: etree._Element, labels: tuple[str, ...]) -> Annotation:
    left, top, right, bottom = (
        number(_text(node, f"bndbox/{edge}"), _where(node, f"bndbox/{edge}"))
        for edge in ("xmin", "ymin", "xmax", "ymax")
    )
    difficult = (node.findtext("difficult") or "").strip().lower() in ("1", "true")
    # VOC counts pixels from 1, and includes the last one.
    xyxy = (left - 1, top - 1, right, bottom)
    return Annotation(_where(node, "bndbox"), labels.index(_text(node, "name")), xyxy, difficult)


def _text(node: etree._Element, child: str) -> str:
    if text := (node.findtext(child) or "").strip():
        return text
    raise DatasetError(f"{_where(node)}: the object has no <{child}>")


def _where(node: etree._Element, child: str = ".") -> str:
    return f"{node.base}:{node.findall(child)[0].sourceline}"
