"""Decode a JPEG at a reduced scale, and refuse one that is half written."""

import numpy as np
import simplejpeg
from PIL.ImageFile import ImageFile

from lookonce_models.arrays import Pixels
from lookonce_models.colours import rgb_pixels

END_MARKER = b"\xff\xd9"


def jpeg_pixels(data: bytes, image: ImageFile, reduction: int) -> Pixels:
    whole = False
    if image.mode != "CMYK":
        width, height = (-(-side // reduction) for side in image.size)
        try:
            return np.asarray(simplejpeg.decode_jpeg(data, min_width=width, min_height=height))
        except ValueError as error:
            if "premature end" in str(error).lower():
                raise
            whole = "before marker 0xd9" in str(error)  # Stray bytes, after the last block.
    # Pillow is slower, but knows CMYK's two conventions and tolerates cameras' stray bytes.
    has_end = data.find(END_MARKER, image.fp.tell() if image.fp else 0) >= 0
    image.draft(None, (image.width // reduction or 1, image.height // reduction or 1))
    # It does not report missing blocks, but leaves them exactly mid-grey.
    if not has_end or (np.isin(image.getpixel((-1, -1)) or 0, (127, 128)).all() and not whole):
        raise ValueError("premature end of JPEG file")
    return rgb_pixels(image)
