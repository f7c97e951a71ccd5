"""POST each event to a URL, in order."""

import asyncio
import logging

import httpx

from lookonce_client.results import Event
from lookonce_server.cameras.events import Receiver

SECONDS_TO_ANSWER = 5.0
SECONDS_BEFORE_TRIES = (0, 1, 2, 4, 8)
# Any other refusal would be the same the next time.
WORTH_A_RETRY = (408, 429)

log = logging.getLogger("lookonce")


async def deliver(url: str, receiver: Receiver) -> None:
    async with httpx.AsyncClient(timeout=None) as http:
        last_fault = None
        while True:
            event = await receiver.waiting.get()
            if fault := await _post(http, url, event):
                receiver.give_up(event)
                if fault != last_fault:
                    log.warning("The webhook is missing events: %s", fault)
            last_fault = fault
            receiver.waiting.task_done()


async def _post(http: httpx.AsyncClient, url: str, event: Event) -> str | None:
    """Return why it was not delivered, in words that never hold the URL."""
    fault = None
    for seconds in SECONDS_BEFORE_TRIES:
        await asyncio.sleep(seconds)
        try:
            async with asyncio.timeout(SECONDS_TO_ANSWER):
                reply = await http.post(url, json=event.model_dump())
        except (httpx.HTTPError, TimeoutError) as error:
            fault = type(error).__name__
            continue
        fault = None if reply.is_success else f"it answered {reply.status_code}"
        if not reply.is_server_error and reply.status_code not in WORTH_A_RETRY:
            break
    return fault
