"""Call a lookonce server. The server and `Detector` share the types that go over the wire."""

from importlib import import_module
from typing import TYPE_CHECKING

from lookonce_client.errors import LookonceError
from lookonce_client.results import Box, Detection, Result

if TYPE_CHECKING:
    from lookonce_client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Box", "Client", "Detection", "LookonceError", "Result"]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    """Import a client on first use, so that what needs only the types loads no httpx."""
    if name in __all__:
        return getattr(import_module("lookonce_client.clients"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
