"""One YOLO label file: a row for each object, with its class and then a box or a polygon."""

from pathlib import Path

from lookonce_models.datasets.common import number
from lookonce_models.datasets.sample import Annotation
from lookonce_models.errors import DatasetError
from lookonce_models.utils.files import read_text

# Past this, a value is no fraction that slipped over the edge: the file is in pixels or percent.
LARGEST_FRACTION = 1.5
# A tracker's box can reach a little past the edge of the image.
LARGEST_OVERHANG = 0.1


def read_rows(path: Path, classes: int) -> list[Annotation]:
    """The objects, in fractions of the image."""
    rows = {}
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        where = f"{path}:{line_number}"
        if line.strip():
            rows[where] = [number(field, where) for field in line.split()]
    tracked = any(_is_tracked_box(row[1:]) for row in rows.values())
    polygons = any(_is_polygon(row[1:]) for row in rows.values())

    annotations = []
    for where, (class_id, *values) in rows.items():
        if _is_box(values, where, tracked, polygons):
            values = values[:4]
            xyxy = _corners(values)
        else:
            xyxy = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        if not (class_id.is_integer() and 0 <= class_id < classes):
            raise DatasetError(f"{where}: expected a class of 0 to {classes - 1}; got {class_id:g}")
        if max(values) > LARGEST_FRACTION:
            raise DatasetError(f"{where}: expected fractions of the image; got {max(values):g}")
        annotations.append(Annotation(where, int(class_id), xyxy))
    return annotations


def _is_box(values: list[float], where: str, tracked: bool, polygons: bool) -> bool:
    """Whether a row is a box. `tracked` and `polygons` say which kinds the file is sure to have."""
    if len(values) == 4 or _is_tracked_box(values):
        return True
    if len(values) == 5 and (0 <= values[4] <= 1 or values[4].is_integer()):
        return True  # With a confidence or a track id.
    if len(values) < 6 or len(values) % 2:
        raise DatasetError(
            f"{where}: expected class, cx, cy, w, h, or a class and a polygon's corners; "
            f"got {len(values) + 1} values"
        )
    if not _may_have_track_id(values):
        return False
    if tracked == polygons:
        raise DatasetError(
            f"{where}: could be a triangle, or a box with a confidence and a track id; for a box, "
            "remove the last two values, and for a triangle, repeat its first corner at the end"
        )
    return tracked


def _may_have_track_id(values: list[float]) -> bool:
    return len(values) == 6 and any(value.is_integer() for value in values[4:])


def _is_tracked_box(values: list[float]) -> bool:
    """A track id of 0 or 1 proves nothing, since a triangle's corner can lie on the edge."""
    return len(values) == 6 and any(each.is_integer() and each not in (0, 1) for each in values[4:])


def _is_polygon(values: list[float]) -> bool:
    if len(values) < 6 or _is_tracked_box(values):
        return False
    if not _may_have_track_id(values):
        return True
    left, top, right, bottom = _corners(values)
    return min(values[2:4]) <= 0 or max(-left, -top, right - 1, bottom - 1) > LARGEST_OVERHANG


def _corners(values: list[float]) -> tuple[float, float, float, float]:
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
