"""A labelled image, and the checks that its labels pass whatever their format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lookonce_client.images import reading
from lookonce_models.errors import DatasetError, LookonceError
from lookonce_models.imaging import decoding
from lookonce_models.imaging.orientation import Turn, turn_of
from lookonce_models.postprocess import boxes
from lookonce_models.utils.arrays import Flags, Floats, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One image and its n objects. `xyxy` is [n, 4], in pixels of the upright image."""

    path: Path
    width: int
    height: int
    xyxy: Floats
    class_id: Ints
    difficult: Flags
    # Regions that may hold unlabelled objects, each as a class id and xyxy: COCO's crowds, and
    # what a teacher is unsure of.
    ignored: tuple[tuple[int, Floats], ...] = ()

    def decode(self, at_least: int | None = None) -> decoding.DecodedImage:
        with naming(self.path):
            return decoding.decode(self.path.read_bytes(), at_least)


@dataclass(frozen=True, slots=True)
class Dataset:
    labels: tuple[str, ...]
    samples: list[Sample]


# The name of the only split of a data set that is not divided.
WHOLE = "all"


@dataclass(frozen=True, slots=True)
class Annotation:
    """One object as a label file gives it. `where` names the file and line, for errors."""

    where: str
    class_id: int
    xyxy: tuple[float, float, float, float]
    difficult: bool = False
    crowd: bool = False


@dataclass(frozen=True, slots=True)
class Entry:
    """What the label files say of one image, before it is opened."""

    path: Path
    annotations: list[Annotation]
    stated_size: tuple[float, float] = (0, 0)
    in_fractions: bool = False


# A split's classes and entries.
Listing = tuple[tuple[str, ...], list[Entry]]
Splits = dict[str, Callable[[], Listing]]


def make_sample(entry: Entry, *, decode: bool = False) -> Sample:
    """Check an entry against its image, and put its boxes into the upright pixels.

    With `decode`, an image that is damaged past its header is found as well.
    """
    image, stated_size = entry.path, entry.stated_size
    with naming(image):
        opened = decoding.open_file(image.read_bytes(), at_least=1)
        with reading():
            stored, turn = opened.size, turn_of(opened.metadata)
        # Pillow reports a TIFF's size as upright already.
        swapped = turn[0] and opened.metadata.format != "TIFF"
        if decode:
            opened.decode()
    width, height = stored[::-1] if swapped else stored

    annotations = _without_repeats(entry.annotations)
    xyxy = np.array([each.xyxy for each in annotations], np.float32).reshape(-1, 4)
    for annotation, box in zip(annotations, xyxy, strict=True):
        if not np.isfinite(box).all() or (box[2:] < box[:2]).any():
            raise DatasetError(f"{annotation.where}: the box has a negative or undefined size")
    if entry.in_fractions:
        xyxy *= boxes.corner(width, height)
    elif annotations and all(stated_size) and stated_size != (width, height):
        if stated_size != stored:
            raise DatasetError(
                f"{annotations[0].where}: labelled for {stated_size[0]:g}×{stated_size[1]:g} "
                f"pixels, but {image.name} has {width}×{height}"
            )
        xyxy = _turn(xyxy, turn, width, height)  # The labelling tool ignored EXIF.

    inside = boxes.clip(xyxy, width, height)
    # A stray click in a labelling tool leaves a box with no area, which marks nothing.
    real = boxes.area(xyxy) > 0
    if (outside := real & (boxes.area(inside) == 0)).any():
        where = annotations[int(outside.argmax())].where
        raise DatasetError(f"{where}: the box lies outside the {width}×{height} image")
    class_id = np.array([each.class_id for each in annotations], np.intp)
    difficult = np.array([each.difficult for each in annotations], bool)
    crowd = np.array([each.crowd for each in annotations], bool)
    crowds = tuple(zip(class_id[crowd].tolist(), inside[crowd], strict=True))
    single = real & ~crowd
    return Sample(image, width, height, inside[single], class_id[single], difficult[single], crowds)


def _without_repeats(annotations: list[Annotation]) -> list[Annotation]:
    """Merge boxes that are written twice. The object is difficult only if every copy says so."""
    kept: dict[object, Annotation] = {}
    for each in annotations:
        # Rounding lets a box equal the polygon that has the same corners.
        key = (each.class_id, each.crowd, *(round(edge, 6) for edge in each.xyxy))
        if key not in kept or kept[key].difficult:
            kept[key] = each
    return list(kept.values())


def _turn(xyxy: Floats, turn: Turn, width: int, height: int) -> Floats:
    corners = xyxy.reshape(-1, 2, 2)[..., ::-1]
    corners = np.where(turn[1:], np.array([width, height], np.float32) - corners, corners)
    return np.sort(corners, axis=1).reshape(-1, 4)


@contextmanager
def naming(image: Path) -> Iterator[None]:
    """Turn a fault in an image into a data set's error that names its file."""
    try:
        yield
    except (LookonceError, OSError) as error:
        raise DatasetError(f"{image}: {error}") from None
