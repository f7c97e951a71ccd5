"""Bring any of Pillow's modes to 8-bit RGB or CMYK, without transparency.

It works a strip at a time, because converting a huge image whole takes several copies. Cameras put
10, 12 or 14 bits into 16-bit files without saying so, which would look almost black.
"""

import sys
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from lookonce_client.errors import ImageError
from lookonce_client.images import Pixels

STRIP_ROWS = 512
DEPTHS = (8, 10, 12, 14, 16)
# Hot pixels, and text that a camera stamps on, may lie above the depth that the rest has.
STRAY_SHARE = 0.002
OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

Samples = NDArray[np.uint16]


def opaque_pixels(image: Image.Image, reduction: int = 1, low: Image.Image | None = None) -> Pixels:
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


class Strips:
    """An image's strips at 8 bits. `low` has the bytes that Pillow drops from 16-bit colour."""

    def __init__(self, image: Image.Image, low: Image.Image | None = None) -> None:
        if image.mode in ("I", "F"):
            raise ImageError("the image has signed or 32-bit samples; expected 8 to 16 bits")
        self._image, self._low = image, low
        self._tags = _tags(image)
        self._bits = self._bits_used() if low or image.mode.startswith("I;16") else None

    def __iter__(self) -> Iterator[Image.Image]:
        if self._bits is None:
            return _cut(self._image)
        return (self._narrowed(samples, self._bits) for samples in self._samples())

    def _samples(self) -> Iterator[Samples]:
        """[rows, width, channels]"""
        lows = _cut(self._low) if self._low else None
        for strip in _cut(self._image):
            samples = np.atleast_3d(np.asarray(strip, np.uint16))
            yield samples << 8 | np.asarray(next(lows)) if lows else samples

    def _bits_used(self) -> list[int]:
        """For each channel, the fewest bits that hold nearly every sample."""
        if self._tags.get(Tag.BitsPerSample) == (12,):
            return [12]
        channels = len(self._image.getbands())
        above, count, alpha_peak = np.zeros(len(DEPTHS)), 0, 0
        colours, was_8_bits = 3 if self._image.mode == "RGBA" else channels, True
        for samples in self._samples():
            colour = samples[..., :colours]
            above += [np.count_nonzero(colour > 2**bits - 1) for bits in DEPTHS]
            count += colour.size
            alpha_peak = max(alpha_peak, int(samples[..., -1].max()))
            # An 8-bit image that was widened to the full range is just dark.
            was_8_bits = was_8_bits and not ((colour % 257).any() and (colour % 256).any())
        bits = 16 if was_8_bits else DEPTHS[int((above <= STRAY_SHARE * count).argmax())]
        alpha_bits = next(depth for depth in DEPTHS if alpha_peak < 2**depth)
        return [bits] * colours + [max(bits, alpha_bits)] * (channels - colours)

    def _narrowed(self, samples: Samples, bits: list[int]) -> Image.Image:
        narrow = np.minimum(samples >> np.array(bits, np.uint16) - 8, 255).astype(np.uint8)
        if self._tags.get(Tag.PhotometricInterpretation) == 0:  # Zero is white.
            narrow = ~narrow
        if "transparency" in self._image.info:
            narrow[(samples == self._image.info["transparency"]).all(axis=2)] = 255
        mode = self._image.mode if self._low else "L"
        return Image.frombytes(mode, narrow.shape[1::-1], narrow.tobytes())


def is_deep_colour(image: ImageFile) -> bool:
    """Whether the image has 16-bit colour. Pillow can tell only until it has loaded it."""
    can_be = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA")
    return can_be and ";16" in _raw_mode(image.tile[0].args)


def is_dark(image: Image.Image) -> bool:
    """Whether the high bytes of 16-bit colour nearly all leave the top two bits unused."""
    counts = np.reshape(image.histogram(), (-1, 256))
    return bool(counts[:3, 64:].sum() <= STRAY_SHARE * counts[:3].sum())


def low_bytes(image: ImageFile) -> Image.Image:
    """Load the low bytes of 16-bit colour, by reading it in the other byte order."""
    if _raw_mode(image.tile[0].args) == "LA;16B":  # Pillow has no other order for this one.
        image.tile = [image.tile[0]._replace(args="RGBA")]
        _, grey, _, alpha = image.split()
        return Image.merge("RGBA", (grey, grey, grey, alpha))
    if image.tile[0].codec_name == "libtiff" and _tags(image).get(Tag.PlanarConfiguration) == 2:
        return Image.new(image.mode, image.size, "#80808080")  # Nor any for compressed planes.
    for index, tile in enumerate(image.tile):
        mode = _raw_mode(tile.args).upper()
        other = mode[:-1] + OTHER_BYTE[mode[-1]]
        args = (other, *tile.args[1:]) if isinstance(tile.args, tuple) else other
        image.tile[index] = tile._replace(args=args)
    image.load()
    return image


def _tags(image: Image.Image) -> Mapping[int, object]:
    return getattr(image, "tag_v2", {})


def _raw_mode(args: object) -> str:
    return str(args[0] if isinstance(args, tuple) else args)


def _cut(image: Image.Image) -> Iterator[Image.Image]:
    for top in range(0, image.height, STRIP_ROWS):
        yield image.crop((0, top, image.width, min(top + STRIP_ROWS, image.height)))
