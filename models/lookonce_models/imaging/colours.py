"""Bring any of Pillow's modes to 8-bit RGB or CMYK, without transparency."""

import numpy as np
from PIL import Image

from lookonce_models.imaging.depth import Strips
from lookonce_models.utils.arrays import Pixels


def opaque_pixels(image: Image.Image, reduction: int, low: Image.Image | None = None) -> Pixels:
    """The pixels, composited on white and scaled down by `reduction`."""
    strips = Strips(image, low)
    # Some programs leave the fourth channel at zero. Nobody means an image to be invisible.
    has_alpha = image.has_transparency_data and any(map(_is_visible, strips))
    opaque = (_on_white(strip) if has_alpha else _without_alpha(strip) for strip in strips)
    return np.concatenate([np.asarray(strip.reduce(reduction)) for strip in opaque])


def _is_visible(strip: Image.Image) -> bool:
    return strip.convert("RGBA").getbbox(alpha_only=True) is not None


def _on_white(strip: Image.Image) -> Image.Image:
    rgba, white = strip.convert("RGBA"), Image.new("RGB", strip.size, "white")
    white.paste(rgba, mask=rgba)
    return white


def _without_alpha(strip: Image.Image) -> Image.Image:
    strip.info.pop("transparency", None)
    return strip if strip.mode in ("RGB", "CMYK") else strip.convert("RGB")
