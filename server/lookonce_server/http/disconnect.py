"""Drop the work of a client that has left."""

import asyncio
from collections.abc import Sequence

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from lookonce_models.findings import Findings

# Listening takes a task, which a request that is answered sooner than this never needs.
SECONDS_UNWATCHED = 0.025


class DisconnectWatch:
    """Within its block, a client's leaving cancels the jobs. So does the end of the block."""

    def __init__(self, receive: Receive, jobs: Sequence[asyncio.Future[Findings]]) -> None:
        self._receive, self._jobs = receive, jobs
        self._leaving: asyncio.Future[Message] | None = None

    def __enter__(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(SECONDS_UNWATCHED, self._listen)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        self._drop_jobs()
        # A future that is done cannot be cancelled.
        if self._leaving and not self._leaving.cancel() and kind is asyncio.CancelledError:
            raise ClientDisconnect from None

    def _listen(self) -> None:
        self._leaving = asyncio.ensure_future(self._receive())
        self._leaving.add_done_callback(self._drop_jobs)

    def _drop_jobs(self, _: object = None) -> None:
        for job in self._jobs:
            job.cancel()
