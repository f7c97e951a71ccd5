"""Open an image that comes as a path, bytes, a Pillow image or an array."""

from functools import partial

import cv2
import numpy as np
from PIL import Image

from lookonce_client.images import (
    ImageLike,
    array_size,
    as_pillow,
    file_bytes,
    reading,
    unread_file,
)
from lookonce_models.imaging.decoding import DecodedImage, OpenedImage, from_pillow, open_file
from lookonce_models.imaging.formats import MAX_PIXELS, check_size
from lookonce_models.utils.arrays import Pixels


def open_any(
    image: ImageLike, at_least: int | None = None, max_pixels: int = MAX_PIXELS
) -> OpenedImage:
    """As `open_file`, for an image in any form."""
    if isinstance(image, np.ndarray):
        size = array_size(image)
        check_size(size, "an array", max_pixels)
        return OpenedImage(size, Image.Image(), partial(_from_array, image, at_least))
    if isinstance(image, Image.Image):
        check_size(image.size, image.format or "a Pillow image", max_pixels)
        with reading():
            data = unread_file(image)
        if not data:
            image = as_pillow(image)
            return OpenedImage(image.size, image, partial(from_pillow, image, at_least))
        image = data
    return open_file(file_bytes(image), at_least, max_pixels)


def _from_array(array: Pixels, at_least: int | None) -> DecodedImage:
    if array.shape[2:] != (3,):
        return from_pillow(as_pillow(array), at_least)
    if array.strides[2] == -1:  # `bgr[..., ::-1]`, which NumPy copies twenty times slower.
        array = np.asarray(cv2.cvtColor(array[..., ::-1], cv2.COLOR_BGR2RGB), np.uint8)
    return DecodedImage(np.ascontiguousarray(array), array.shape[1], array.shape[0])
