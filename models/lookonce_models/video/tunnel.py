"""Carry an `rtsps` stream through a connection whose certificate we have checked.

FFmpeg cannot trust a certificate by its fingerprint, and most cameras' have a wrong name or date.
"""

import re
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import md5
from selectors import EVENT_READ, DefaultSelector
from urllib.parse import unquote_to_bytes, urlsplit

from lookonce_models.errors import ImageError
from lookonce_models.video.causes import BAD_URL, cause_of
from lookonce_models.video.certificates import tls_context
from lookonce_models.video.locations import SECONDS_UNTIL_STALLED, split_trust

RTSPS_PORT = 322
# More than a TLS record holds, so that no read leaves bytes behind which a selector cannot see.
READ_BYTES = 2**16
# FFmpeg sends each request in one write, between packets of RTCP.
DIGEST_REQUEST = re.compile(
    rb"(OPTIONS|DESCRIBE|SETUP|PLAY|PAUSE|TEARDOWN|[GS]ET_PARAMETER) \S+ RTSP/1\.0\r\n"
    rb"(?:.+\r\n)*?Authorization: Digest (.+)"
)
DIGEST_FIELD = re.compile(rb'(\w+)=(?:"(.*?)"|([^,\s]+))')

Rewrite = Callable[[bytes], bytes]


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
        raise ImageError(cause_of(error)) from None
    except ValueError:  # Its text may hold a part of the password.
        raise ImageError(BAD_URL) from None
    login, at, host = parts.netloc.rpartition("@")
    path, password = url.partition(parts.netloc)[2], unquote_to_bytes(parts.password or "")
    # The port is held to the end. Another program that took it over could ask for the login.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(SECONDS_UNTIL_STALLED)
        entrance = f"127.0.0.1:{listener.getsockname()[1]}"
        origins = f"rtsp://{entrance}".encode(), f"rtsps://{host}".encode()
        readdress = partial(_readdressed, *origins, password)
        threading.Thread(
            target=_relay, args=(listener, camera, readdress), name="lookonce-tunnel", daemon=True
        ).start()
        yield f"rtsp://{login}{at}{entrance}{path}"


def _readdressed(entrance: bytes, origin: bytes, password: bytes, requests: bytes) -> bytes:
    """FFmpeg's requests with the camera's own URL, which a camera may check."""
    for method, header in DIGEST_REQUEST.findall(requests):
        fields = {name: quoted or bare for name, quoted, bare in DIGEST_FIELD.findall(header)}
        uri = fields.get(b"uri", b"")
        # Only a right proof is replaced, so that no other program is logged in by the tunnel.
        proof = partial(_digest_proof, fields, password, method)
        requests = requests.replace(proof(uri), proof(uri.replace(entrance, origin)))
    return requests.replace(entrance, origin)


def _digest_proof(fields: dict[bytes, bytes], password: bytes, method: bytes, uri: bytes) -> bytes:
    """RFC 2617's `response`, in the forms that FFmpeg sends."""

    def hashed(*parts: bytes) -> bytes:
        return md5(b":".join(parts)).hexdigest().encode()

    def values(*names: bytes) -> list[bytes]:
        return [fields[name] for name in names if name in fields]

    secret = hashed(*values(b"username", b"realm"), password)
    if fields.get(b"algorithm") == b"MD5-sess":
        secret = hashed(secret, *values(b"nonce", b"cnonce"))
    return hashed(secret, *values(b"nonce", b"nc", b"cnonce", b"qop"), hashed(method, uri))


def _relay(listener: socket.socket, camera: ssl.SSLSocket, readdress: Rewrite) -> None:
    """It ends when either side closes."""
    with suppress(OSError), camera, DefaultSelector() as selector:
        reader, _ = listener.accept()
        with reader:
            selector.register(reader, EVENT_READ, (reader, camera, readdress))
            selector.register(camera, EVENT_READ, (camera, reader, bytes))
            while all(_pass_on(*key.data) for key, _ in selector.select()):
                pass


def _pass_on(source: socket.socket, target: socket.socket, rewrite: Rewrite) -> bool:
    """Return whether more may come."""
    source.setblocking(False)
    try:
        data = source.recv(READ_BYTES)
    except ssl.SSLWantReadError:  # It was a part of a record, or one of TLS's own.
        return True
    finally:
        source.settimeout(SECONDS_UNTIL_STALLED)
    target.sendall(rewrite(data))
    return bool(data)
