"""Fetch a picture from a URL, such as a camera's snapshot."""

import logging
from contextlib import closing
from contextvars import ContextVar
from time import monotonic

import httpx

from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.video.reading import SECONDS_UNTIL_STALLED

MOST_BYTES = 100 * 2**20
JPEG_AND_PNG = (b"\xff\xd8\xff", b"\x89PNG")

# httpx logs each request's whole URL, which a host program's logging would show.
_is_fetching = ContextVar("is_fetching", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_fetching.get())


class Snapshots:
    """Asks one URL for pictures, over one connection. Its errors never hold the URL."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._http = httpx.Client(timeout=SECONDS_UNTIL_STALLED, follow_redirects=True)

    @staticmethod
    def may_serve(location: object) -> bool:
        return isinstance(location, str) and location.lower().startswith(("http:", "https:"))

    @classmethod
    def fetch_once(cls, location: object) -> bytes | None:
        """The picture, if the location is the URL of one."""
        if not cls.may_serve(location):
            return None
        with closing(cls(str(location))) as snapshots:
            return snapshots.fetch()

    def close(self) -> None:
        self._http.close()

    def fetch(self) -> bytes | None:
        """The picture's file, or None if the URL gives something else, such as a stream."""
        token = _is_fetching.set(True)
        try:
            with self._http.stream("GET", self._url) as reply:
                challenge = reply.headers.get("www-authenticate", "").lower()
                if reply.status_code != 401 or "digest" not in challenge or self._http.auth:
                    return _picture_in(reply)
            url = httpx.URL(self._url)
            self._http.auth = httpx.DigestAuth(url.username, url.password)
            return self.fetch()
        except httpx.TimeoutException:
            raise ImageError(f"nothing came for {SECONDS_UNTIL_STALLED:g} s") from None
        except httpx.ConnectError as error:
            raise ImageError(f"cannot be reached: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise ImageError(f"cannot be fetched: {type(error).__name__}") from None
        finally:
            _is_fetching.reset(token)


def _picture_in(reply: httpx.Response) -> bytes | None:
    if not reply.is_success:
        raise ImageError(
            f"it answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}"
        )
    kind = reply.headers.get("content-type", "").lower()
    if kind.startswith(("multipart/", "video/")):
        return None
    data, due = bytearray(), monotonic() + SECONDS_UNTIL_STALLED
    for chunk in reply.iter_bytes():
        data += chunk
        if not (kind.startswith("image/") or data.startswith(JPEG_AND_PNG)):
            return None
        if len(data) > MOST_BYTES:
            raise TooLargeError(f"the picture has over {MOST_BYTES:,} bytes")
        if monotonic() > due:
            raise ImageError(f"the picture did not arrive within {SECONDS_UNTIL_STALLED:g} s")
    return bytes(data)
