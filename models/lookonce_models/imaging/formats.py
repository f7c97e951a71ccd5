"""The image files that lookonce accepts, and their limits."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from lookonce_models.errors import TooLargeError

SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".avifs",
    ".heic", ".heics", ".heif", ".heifs", ".hif", ".bmp", ".tif", ".tiff", ".gif",
)  # fmt: skip
# A phone's largest photo has 200 megapixels.
MAX_PIXELS = 210_000_000
MAX_SIDE = 65_535
# Their decoders hold several copies of an image, so they get a share of the pixel limit.
COSTLY = {"WEBP": 3, "AVIF": 3}
# Chunks, boxes, blocks or tiles, each of which takes a step in Python.
MAX_PARTS = 250_000
# A printer's profile, the largest kind, has up to 9 MB.
MAX_PROFILE_BYTES = 16 * 2**20

Size = tuple[int, int]
Part = TypeVar("Part")


def check_size(size: Size, kind: str, max_pixels: int) -> None:
    (width, height), most = size, max_pixels // COSTLY.get(kind, 1)
    if width * height > most or max(size) > MAX_SIDE:
        raise TooLargeError(
            f"the image has {width}×{height} pixels; "
            f"the limit for {kind} is {most:,} in all, and {MAX_SIDE:,} a side"
        )


def check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLargeError(f"the image has more than the limit of {most:,} {what}")


def limited(parts: Iterable[Part], what: str, most: int = MAX_PARTS) -> Iterator[Part]:
    """Yield the parts, and raise `TooLargeError` once there are more than `most`."""
    for count, part in enumerate(parts, 1):
        check_count(count, most, what)
        yield part
