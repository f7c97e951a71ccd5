"""POST each event to a URL, in order, until it is accepted or refused for good."""

import asyncio
from contextlib import aclosing, suppress
from typing import NamedTuple

import httpx
from typing_extensions import override

from lookonce_client.results import Event
from lookonce_server.events.receiver import Receiver

SECONDS_TO_ANSWER, SECONDS_FOR_BODY = 30.0, 1.0
MAX_REPLY_BYTES, MAX_REDIRECTS = 64 * 1024, 5
KEEPS_THE_POST = (307, 308)
# These blame the event itself.
REFUSED_FOR_GOOD = (400, 409, 413, 422)
# These may be about one event, or about them all, as when a proxy or a database is amiss.
DOUBTFUL = {*range(400, 501)} - {408, 429}
# With the waits between them, they take a minute.
TRIES_BEFORE_DOUBT = 9
# More than one, because a webhook that is coming back may still fail now and then.
LAST_TRIES = 3


class Failure(NamedTuple):
    cause: str
    status: int | None = None


class Webhook(Receiver):
    # The id of the last event that was accepted ahead of its turn.
    _overtaken_by = 0

    @override
    async def keep_sending(self) -> None:
        async with httpx.AsyncClient(timeout=None) as http:
            while True:
                await self.has_events.wait()
                await self._deliver(http, self.waiting[0])

    async def _deliver(self, http: httpx.AsyncClient, event: Event) -> None:
        """In doubt, a later event is offered. If that is accepted, the fault is this event's."""
        doubts = 0
        while failure := await self._offer(http, event):
            doubts = doubts + 1 if failure.status in DOUBTFUL else 0
            is_overtaken = (event.id or 0) < self._overtaken_by
            if failure.status in REFUSED_FOR_GOOD or (is_overtaken and doubts >= LAST_TRIES):
                self.pass_over(event, failure.cause)
                return
            if doubts >= TRIES_BEFORE_DOUBT and (others := len(self.waiting) - 1):
                later = self.waiting[1 + (doubts - TRIES_BEFORE_DOUBT) % others]
                if not await self._offer(http, later):
                    self._overtaken_by, doubts = later.id or 0, 0
                    continue
            await self.back_off(failure.cause)

    async def _offer(self, http: httpx.AsyncClient, event: Event) -> Failure | None:
        try:
            failure = await self._post(http, self.json_of(event))
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            return Failure(type(error).__name__)  # Its text may hold the URL.
        if not failure:
            self.note_success()
            self.settle([event])
        return failure

    async def _post(self, http: httpx.AsyncClient, body: str) -> Failure | None:
        headers = {"Content-Type": "application/json"}
        request = http.build_request("POST", self.settings.url, content=body, headers=headers)
        for _ in range(1 + MAX_REDIRECTS):
            async with asyncio.timeout(SECONDS_TO_ANSWER):
                reply = await http.send(request, stream=True)
            await _discard_body(reply)
            status, onward = reply.status_code, reply.next_request
            if reply.is_success:
                return None
            if not onward:
                return Failure(f"it answered {status}", status)
            if status not in KEEPS_THE_POST:
                return Failure(f"it answered {status}, a redirect that would drop the event")
            if request.url.scheme == "https" and onward.url.scheme != "https":
                return Failure("it redirects from https to http")
            request = onward  # httpx has taken the login out, if it goes to another origin.
        return Failure(f"it redirects more than {MAX_REDIRECTS} times")


async def _discard_body(reply: httpx.Response) -> None:
    """The status has said it all, but only a reply that is read leaves its connection open."""
    with suppress(httpx.HTTPError, TimeoutError):
        async with aclosing(reply), asyncio.timeout(SECONDS_FOR_BODY):
            async for _ in reply.aiter_raw():
                if reply.num_bytes_downloaded > MAX_REPLY_BYTES:
                    break
