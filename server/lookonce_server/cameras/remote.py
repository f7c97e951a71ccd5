"""Have another lookonce server run the network for a camera."""

import asyncio

import httpx

from lookonce_client import protocol
from lookonce_client.options import Query
from lookonce_client.results import Result
from lookonce_models.errors import LookonceError, UnavailableError
from lookonce_models.findings import Findings
from lookonce_models.video.reading import Frame

SECONDS_TO_ANSWER = 5.0


class RemoteDetector:
    """Nothing is tried again: by then there is a newer frame."""

    def __init__(self, url: str, api_key: str | None) -> None:
        headers = httpx.Headers(protocol.key_header(api_key), encoding="latin-1")
        self._http = httpx.AsyncClient(base_url=url, headers=headers, timeout=SECONDS_TO_ANSWER)

    async def __call__(self, frame: Frame, query: Query) -> Findings:
        jpeg = await asyncio.to_thread(lambda: protocol.encode(frame.pixels()))
        try:
            with protocol.reaching(self._http.base_url):
                reply = await self._http.post(
                    "detect", content=jpeg, params=protocol.parameters(query)
                )
            return Findings.from_result(protocol.read_reply(Result, reply))
        except LookonceError as error:
            raise UnavailableError(f"its server failed: {error}") from None
