"""Real-time object detection: `Detector` runs in this process, and `Client` calls a server."""

from importlib import import_module
from typing import TYPE_CHECKING

from PIL import Image

from lookonce_client import Box, Detection, LookonceError, Result, drawing
from lookonce_client import __version__ as __version__
from lookonce_client.images import ImageLike

if TYPE_CHECKING:
    from lookonce.clients import AsyncClient, Client
    from lookonce_models.detector import Detector

__all__ = ["AsyncClient", "Box", "Client", "Detection", "Detector", "LookonceError", "Result"]


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without what it does not need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "lookonce_models.detector" if name == "Detector" else "lookonce.clients"
    return getattr(import_module(module), name)


def _open_as_the_detector_does(image: ImageLike) -> Image.Image:
    from lookonce_models.imaging.decoding import open_any  # A client may never need OpenCV.

    return Image.fromarray(open_any(image).decode().pixels)


drawing.open_upright = _open_as_the_detector_does
