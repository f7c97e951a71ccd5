"""Say in plain words why a source gives no frames. The libraries' own words may hold its URL."""

import errno
import socket
import ssl
from collections.abc import Iterator

import httpx

from lookonce_models.video.locations import SECONDS_UNTIL_STALLED

NO_ANSWER = "nothing answers at that address"
UNKNOWN_NAME = "the name is not known"
HUNG_UP = "it closed the connection"
BAD_URL = "its URL is not valid"
BY_STATUS = {
    400: "it did not accept the request",
    401: "the password was refused",
    403: "this user may not view it",
    404: "it has nothing at that path",
    429: "it is too busy",
    500: "it is too busy, or has a fault of its own",
}
BY_ERRNO = {
    errno.ECONNREFUSED: NO_ANSWER,
    errno.EHOSTUNREACH: NO_ANSWER,
    errno.EHOSTDOWN: NO_ANSWER,
    errno.ETIMEDOUT: NO_ANSWER,
    errno.ENETUNREACH: "this machine has no network that leads to that address",
    errno.ECONNRESET: HUNG_UP,
    errno.ECONNABORTED: HUNG_UP,
    errno.EPIPE: HUNG_UP,
    errno.EACCES: "this program has no permission to use it",
    errno.EPERM: "this program has no permission to use it",
    errno.EMFILE: "this program has too many files and connections open",
    errno.ENOENT: "there is no such file",
    errno.EISDIR: "it is a folder",
    errno.EBUSY: "another program is using it",
    errno.ENODEV: "it is unplugged",
    errno.ENOTTY: "it is not a camera",
}
# The first that fits counts.
BY_TYPE: dict[type[Exception] | tuple[type[Exception], ...], str] = {
    socket.gaierror: UNKNOWN_NAME,
    ssl.SSLCertVerificationError: "its certificate is not trusted",
    ssl.SSLError: "no secure connection could be made; is that its port for TLS?",
    (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError): BAD_URL,
    httpx.ProxyError: "the proxy that the environment names refused it",
    (httpx.ConnectError, httpx.ConnectTimeout): NO_ANSWER,
    (httpx.ReadError, httpx.WriteError): HUNG_UP,
    (httpx.ProtocolError, httpx.DecodingError): "its answer broke off, or was not HTTP",
}


def refusal(status: int, has_login: bool) -> str:
    """What a status of HTTP or RTSP means."""
    if status == 401 and not has_login:
        return "it asks for a password, and the URL has none"
    return BY_STATUS.get(min(status, 500), "it refused the request")


def cause_of(error: BaseException, patience: float = SECONDS_UNTIL_STALLED) -> str:
    """`patience` is how many seconds an answer was waited for."""
    if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout | httpx.PoolTimeout):
        return f"nothing came for {patience:g} s"
    chain = list(_with_causes(error))
    for each in chain:
        # TLS and the look-up of names have numbers of their own.
        has_errno = not isinstance(each, ssl.SSLError | socket.gaierror)
        if isinstance(each, OSError) and has_errno and each.errno in BY_ERRNO:
            return BY_ERRNO[each.errno]
    if any(isinstance(each, TimeoutError) for each in chain):
        return NO_ANSWER
    known = (words for kind, words in BY_TYPE.items() for each in chain if isinstance(each, kind))
    return next(known, "it cannot be read")


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
