"""Open an image that comes as a path, bytes, a Pillow image or an array."""

from functools import partial

import cv2
import numpy as np
from PIL import Image

from lookonce_models.api.images import ImageLike, file_bytes, unread_file
from lookonce_models.errors import ImageError
from lookonce_models.imaging.decoding import DecodedImage, OpenedImage, from_pillow, open_file
from lookonce_models.imaging.formats import MAX_PIXELS, Size, check_size
from lookonce_models.imaging.readers import reading
from lookonce_models.utils.arrays import Pixels


def open_any(
    image: ImageLike, at_least: int | None = None, max_pixels: int = MAX_PIXELS
) -> OpenedImage:
    """As `open_file`, for an image in any form."""
    if isinstance(image, np.ndarray):
        size = _array_size(image)
        check_size(size, "an array", max_pixels)
        return OpenedImage(size, Image.Image(), partial(_from_array, image, at_least))
    if isinstance(image, Image.Image):
        check_size(image.size, image.format or "a Pillow image", max_pixels)
        with reading():
            data = unread_file(image)
        if not data:
            if image.mode == "I" and 0 <= (deep := np.asarray(image)).min() <= deep.max() < 2**16:
                image = Image.fromarray(deep.astype(np.uint16))
            return OpenedImage(image.size, image, partial(from_pillow, image, at_least))
        image = data
    return open_file(file_bytes(image), at_least, max_pixels)


def _array_size(array: Pixels) -> Size:
    channels = array.shape[2:]
    if (
        array.dtype != np.uint8
        or array.ndim < 2
        or channels not in ((), (1,), (3,), (4,))
        or not array.size
    ):
        raise ImageError(
            f"expected a uint8 array of [height, width, 3], in RGB order; "
            f"got {array.dtype} {list(array.shape)}"
        )
    return array.shape[1], array.shape[0]


def _from_array(array: Pixels, at_least: int | None) -> DecodedImage:
    channels = array.shape[2:]
    if channels != (3,):
        return from_pillow(Image.fromarray(array[..., 0] if channels == (1,) else array), at_least)
    if array.strides[2] == -1:  # `bgr[..., ::-1]`, which NumPy copies twenty times slower.
        array = np.asarray(cv2.cvtColor(array[..., ::-1], cv2.COLOR_BGR2RGB), np.uint8)
    return DecodedImage(np.ascontiguousarray(array), array.shape[1], array.shape[0])
