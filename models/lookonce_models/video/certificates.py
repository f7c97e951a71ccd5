"""Check a camera's certificate: against the authorities, or against the one that is trusted."""

import re
import socket
import ssl
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from typing_extensions import override

from lookonce_models.errors import ImageError, OptionError

FINGERPRINT = re.compile("[0-9a-f]{64}")
PEM = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def read_trust(trust: str) -> str:
    """The SHA-256 that `trust` gives, or that of the first certificate in the file it names."""
    if FINGERPRINT.fullmatch(digits := trust.replace(":", "").lower()):
        return digits
    try:
        [first, *_] = PEM.findall(Path(trust).read_text("ascii", "replace"))
        return sha256(ssl.PEM_cert_to_DER_cert(first)).hexdigest()
    except (OSError, ValueError):
        raise OptionError(
            "`trust` is neither a PEM file with a certificate, nor the 64 digits of a SHA-256"
        ) from None


@cache
def tls_context(trusted: str | None) -> ssl.SSLContext:
    """Its handshakes fail unless the certificate has this SHA-256, or else an authority's word.

    Contexts are shared, because reading the authorities takes far longer than a connection.
    """
    import httpx  # Every command imports the cameras' settings.

    class CheckedSocket(ssl.SSLSocket):
        @override
        def do_handshake(self, block: bool = False) -> None:
            address = self.getpeername()[:2]
            try:
                super().do_handshake(block)
            except ssl.SSLCertVerificationError as error:
                shown = _fingerprint_at(address, self.server_hostname, self.gettimeout())
                cause = error.verify_message.rstrip(".")
            else:
                if trusted in (None, shown := _fingerprint_of(self)):
                    return
                cause = "`trust` names another"
            self.close()
            raise ImageError(
                f"its certificate is not trusted: {cause}. If this SHA-256 is the camera's, set "
                f"`trust: {shown}` for it, or end its URL with `#trust=` and those digits"
            )

    context = _unchecked_context() if trusted else httpx.create_ssl_context()
    context.sslsocket_class = CheckedSocket
    return context


def _unchecked_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ciphers("DEFAULT")  # Python's own list lacks those of older cameras.
    return context


def _fingerprint_at(address: Any, name: str | None, timeout: float | None) -> str:
    """A failed handshake keeps no certificate, so this makes another, and sends nothing."""
    with (
        socket.create_connection(address, timeout) as plain,
        _unchecked_context().wrap_socket(plain, server_hostname=name) as secure,
    ):
        return _fingerprint_of(secure)


def _fingerprint_of(connection: ssl.SSLSocket) -> str:
    return sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()
