"""Fetch from a camera's web server. All HTTP goes through here, so FFmpeg never has the login."""

import io
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from time import monotonic

import httpx

from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.video import mjpeg
from lookonce_models.video.causes import cause_of, refusal
from lookonce_models.video.certificates import tls_context
from lookonce_models.video.locations import SECONDS_UNTIL_STALLED, scheme_of, split_trust

MAX_SNAPSHOT_BYTES = 100 * 2**20
MAX_REDIRECTS = 10
JPEG_AND_PNG = (b"\xff\xd8\xff", b"\x89PNG")
# The safer one comes first.
LOGINS = {"digest": httpx.DigestAuth, "basic": httpx.BasicAuth}

# httpx logs each request's whole URL, which a host program's logging would show.
_is_fetching = ContextVar("is_fetching", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_fetching.get())


def is_web(location: object) -> bool:
    return scheme_of(location) in ("http", "https")


def fetch_picture(location: object) -> bytes | None:
    """The picture, if the location is the URL of one."""
    if not is_web(location):
        return None
    with closing(WebCamera(str(location))) as camera:
        return camera.picture()


class WebCamera:
    """Logs in only once it is asked to, and only in that form. Its errors never hold the URL."""

    def __init__(self, location: str) -> None:
        url, trusted = split_trust(location)
        with _without_url():
            self._url = httpx.URL(url)
        self._login: httpx.Auth | None = None
        self._http = httpx.Client(timeout=SECONDS_UNTIL_STALLED, verify=tls_context(trusted))
        self._has_failed = False

    def close(self) -> None:
        self._http.close()

    def picture(self) -> bytes | None:
        """The picture's file, or None if the URL gives something else, such as a stream."""
        with closing(self.get(self._url, {})) as reply, _without_url():
            kind = _kind_of(reply)
            if kind.startswith(("multipart/", "video/")):
                return None
            data, due = bytearray(), monotonic() + SECONDS_UNTIL_STALLED
            for chunk in reply.iter_bytes():
                data += chunk
                if not (kind.startswith("image/") or data.startswith(JPEG_AND_PNG)):
                    return None
                if len(data) > MAX_SNAPSHOT_BYTES:
                    raise TooLargeError(f"the picture has over {MAX_SNAPSHOT_BYTES:,} bytes")
                if monotonic() > due:
                    raise ImageError(
                        f"the picture did not arrive within {SECONDS_UNTIL_STALLED:g} s"
                    )
            return bytes(data)

    def download(self) -> "Download":
        return Download(self, self._url)

    def download_part(
        self, url: str, _: int, options: Mapping[str, str]
    ) -> "Download | io.BytesIO":
        """What a playlist names. This is PyAV's `io_open`, which can keep only one error."""
        if self._has_failed:
            return io.BytesIO()
        self._has_failed = True
        with _without_url():
            part = Download(self, httpx.URL(url), int(options.get("offset", 0)))
        self._has_failed = False
        return part

    def get(self, url: httpx.URL, headers: Mapping[str, str]) -> httpx.Response:
        """A successful reply, whose body is still to be read."""
        for _ in range(MAX_REDIRECTS):
            # httpx would send a login that is in the URL as Basic, unasked.
            request = self._http.build_request("GET", url.copy_with(userinfo=b""), headers=headers)
            is_own = self._is_own(url)
            reply = self._send(request, self._login if is_own else None)
            if reply.is_success:
                return reply
            reply.close()
            if reply.next_request:
                url = reply.next_request.url
            elif not (is_own and self._take_challenge(reply)):
                words = refusal(reply.status_code, is_own and bool(self._url.userinfo))
                raise ImageError(f"{words} ({reply.status_code})")
        raise ImageError(f"it redirected over {MAX_REDIRECTS} times")

    def _send(self, request: httpx.Request, login: httpx.Auth | None) -> httpx.Response:
        token = _is_fetching.set(True)
        try:
            with _without_url():
                return self._http.send(request, auth=login, stream=True)
        finally:
            _is_fetching.reset(token)

    def _is_own(self, url: httpx.URL) -> bool:
        """Whether the login is meant for it: the same server, or that host's `https`."""
        own = self._url
        is_same = (url.scheme, url.port) == (own.scheme, own.port)
        return url.host == own.host and (is_same or (own.scheme, url.scheme) == ("http", "https"))

    def _take_challenge(self, reply: httpx.Response) -> bool:
        """Return whether it asks for a form of login that has not just failed."""
        offers = reply.headers.get_list("www-authenticate", split_commas=True)
        forms = {offer.partition(" ")[0].lower() for offer in offers}
        asked = next((kind for form, kind in LOGINS.items() if form in forms), None)
        if reply.status_code != 401 or not self._url.userinfo or not asked:
            return False
        tried, self._login = self._login, asked(self._url.username, self._url.password)
        return not isinstance(tried, asked)


class Download:
    """A reply's body, as a file for FFmpeg to read."""

    def __init__(self, camera: WebCamera, url: httpx.URL, start: int = 0) -> None:
        self._camera, self._url, self._position = camera, url, start
        # Where the open reply has got to, and what has come of it that FFmpeg has not taken.
        self._reached, self._unread = start, memoryview(b"")
        self._chunks: Iterator[bytes]
        self._begin()
        # A playlist's entries are relative to this.
        self.name = str(self._reply.url)
        size = self._reply.headers.get("content-range", "").rpartition("/")[2]
        self._size = int(size) if size.isdecimal() else None

    @property
    def format(self) -> str | None:
        """FFmpeg's name for it, where FFmpeg would need the headers to tell."""
        kind = _kind_of(self._reply)
        return "mpjpeg" if kind.startswith("multipart/") else "hls" if "mpegurl" in kind else None

    def read(self, size: int) -> bytes:
        if self._size is not None and self._position >= self._size:
            return b""
        if self._position != self._reached:
            self.close()
            self._begin()
        self._unread = self._unread or memoryview(next(self._chunks, b""))
        data, self._unread = bytes(self._unread[:size]), self._unread[size:]
        self._position = self._reached = self._reached + len(data)
        return data

    def seekable(self) -> bool:
        return self._size is not None

    def seek(self, offset: int, whence: int) -> int:
        self._position = offset + (0, self._position, self._size or 0)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._reply.close()

    def _begin(self) -> None:
        headers = {"Range": f"bytes={self._position}-", "Accept-Encoding": "identity"}
        self._reply = self._camera.get(self._url, headers)
        self._reached, self._unread = self._position, memoryview(b"")
        chunks = _chunks_of(self._reply)
        self._chunks = mjpeg.tidied(chunks) if self.format == "mpjpeg" else chunks


def _chunks_of(reply: httpx.Response) -> Iterator[bytes]:
    with _without_url():
        yield from reply.iter_bytes()


def _kind_of(reply: httpx.Response) -> str:
    return str(reply.headers.get("content-type", "")).lower()


@contextmanager
def _without_url() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise ImageError(cause_of(error)) from None
