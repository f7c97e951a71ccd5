"""The images that a load test sends."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from lookonce_models.errors import DatasetError
from lookonce_models.imaging.formats import SUFFIXES
from lookonce_models.utils.files import files_under

MAX_IMAGES = 64


def read_images(path: Path) -> tuple[bytes, ...]:
    files = [path] if path.is_file() else files_under(path, SUFFIXES)
    if not files:
        raise DatasetError(f"{path} holds no images")
    return tuple(file.read_bytes() for file in files[:MAX_IMAGES])


def synthetic_images() -> tuple[bytes, ...]:
    """Textured 500 × 375 JPEGs, with about the bytes of a photo of that size."""
    random = np.random.default_rng(0)
    texture = (random.integers(256, size=(90, 120, 3), dtype=np.uint8) for _ in range(8))
    return tuple(encode(Image.fromarray(pixels).resize((500, 375))) for pixels in texture)


def at_size(data: bytes, size: tuple[int, int], kind: str = "JPEG") -> bytes:
    """Enlarge a photo and add sensor noise, so that it has the bytes of a real one that size."""
    enlarged = np.asarray(Image.open(io.BytesIO(data)).convert("RGB").resize(size))
    noise = np.random.default_rng(0).integers(-5, 6, (*enlarged.shape[:2], 1), np.int16)
    return encode(Image.fromarray((enlarged + noise).clip(0, 255).astype(np.uint8)), kind)


def encode(image: Image.Image, kind: str = "JPEG") -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=90)
    return file.getvalue()
