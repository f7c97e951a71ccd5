"""Carry an `rtsps` stream through a connection whose certificate we have checked.

FFmpeg cannot trust a certificate by its fingerprint, and most cameras' have a wrong name or date.
"""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from selectors import EVENT_READ, DefaultSelector
from urllib.parse import urlsplit

from lookonce_models.errors import ImageError
from lookonce_models.video.certificates import tls_context
from lookonce_models.video.locations import SECONDS_UNTIL_STALLED, split_trust

RTSPS_PORT = 322
# More than a TLS record holds, so that no read leaves bytes behind which a selector cannot see.
READ_BYTES = 2**16


@contextmanager
def tunnel_to(location: str) -> Iterator[str]:
    """An `rtsp` URL on loopback, which takes one connection and leads it to the camera."""
    url, trusted = split_trust(location)
    try:
        parts = urlsplit(url)
        address = parts.hostname or "", parts.port or RTSPS_PORT
        with socket.create_connection(address, SECONDS_UNTIL_STALLED) as plain:
            camera = tls_context(trusted).wrap_socket(plain, server_hostname=address[0])
    except OSError as error:
        raise ImageError(f"cannot be reached: {error}") from None
    except ValueError:  # Its text may hold a part of the password.
        raise ImageError("its URL is not valid") from None
    login, at, _ = parts.netloc.rpartition("@")
    path = url.partition(parts.netloc)[2]
    # The port is held to the end. Another program that took it over could ask for the login.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(SECONDS_UNTIL_STALLED)
        threading.Thread(
            target=_relay, args=(listener, camera), name="lookonce-tunnel", daemon=True
        ).start()
        yield f"rtsp://{login}{at}127.0.0.1:{listener.getsockname()[1]}{path}"


def _relay(listener: socket.socket, camera: ssl.SSLSocket) -> None:
    """It ends when either side closes."""
    with suppress(OSError), camera, DefaultSelector() as selector:
        reader, _ = listener.accept()
        with reader:
            selector.register(reader, EVENT_READ, (reader, camera))
            selector.register(camera, EVENT_READ, (camera, reader))
            while all(_pass_on(*key.data) for key, _ in selector.select()):
                pass


def _pass_on(source: socket.socket, target: socket.socket) -> bool:
    """Return whether more may come."""
    source.setblocking(False)
    try:
        data = source.recv(READ_BYTES)
    except ssl.SSLWantReadError:  # It was a part of a record, or one of TLS's own.
        return True
    finally:
        source.settimeout(SECONDS_UNTIL_STALLED)
    target.sendall(data)
    return bool(data)
