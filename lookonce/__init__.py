"""Real-time object detection: `Detector` runs in this process, and `Client` calls a server."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lookonce.async_client import AsyncClient
    from lookonce.client import Client
    from lookonce_models.api.results import Box, Detection, Result
    from lookonce_models.detector import Detector
    from lookonce_models.errors import LookonceError

__all__ = ["AsyncClient", "Box", "Client", "Detection", "Detector", "LookonceError", "Result"]

_HOMES = {
    "lookonce.async_client": ("AsyncClient",),
    "lookonce.client": ("Client",),
    "lookonce_models.detector": ("Detector",),
    "lookonce_models.errors": ("LookonceError",),
    "lookonce_models.api.results": ("Box", "Detection", "Result"),
}


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without what it does not need."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'lookonce' has no attribute {name!r}")
