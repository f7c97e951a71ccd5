"""One stream's state, without its socket: its options, its newest frame and its scene."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from lookonce_client.options import Query, StreamQuery
from lookonce_client.results import StreamResult
from lookonce_models.errors import LookonceError, drop_traceback
from lookonce_models.findings import Findings
from lookonce_models.watching.scene import Scene
from lookonce_server.http.limiter import Share, check_size
from lookonce_server.inference.batcher import Batcher
from lookonce_server.inference.registry import ModelRegistry
from lookonce_server.metrics import Metrics


@dataclass(frozen=True, slots=True)
class SentImage:
    """A frame's image file, or why it was refused, which is told in its turn."""

    number: int
    data: bytes | LookonceError
    query: StreamQuery
    time: float


class Stream:
    """Holds two frames at most, out of `memory`: the one being answered, and the newest since."""

    def __init__(
        self, registry: ModelRegistry, metrics: Metrics, memory: Share, max_frame_bytes: int
    ) -> None:
        self._registry, self._metrics = registry, metrics
        self._memory, self._max_frame_bytes = memory, max_frame_bytes
        self._query = StreamQuery()
        self._scene = Scene(self._query)
        self._newest: asyncio.Queue[SentImage] = asyncio.Queue(1)
        self._received = self._dropped = 0

    def change(self, options: Mapping[str, object]) -> None:
        """Change some options for later frames. If one is wrong, none changes."""
        query = StreamQuery.parse({**dict(self._query), **options})
        self._query = self._registry.name_classes(query)

    def add(self, data: bytes) -> None:
        """Take a frame, and drop the one that was waiting."""
        if self._newest.full():
            self._release(self._newest.get_nowait())
            self._dropped += 1
            self._metrics.dropped.inc()
        self._newest.put_nowait(
            SentImage(self._received, self._admit(data), self._query, time.time())
        )
        self._received += 1

    async def next_answer(self) -> tuple[int, StreamResult | LookonceError]:
        """Wait for a frame, and give its number with its result or its error."""
        frame = await self._newest.get()
        try:
            if isinstance(data := frame.data, LookonceError):
                raise data
            batcher = self._registry.choose(self._registry.name_classes(frame.query))
            self._scene.change(frame.query)
            findings = await self._find(batcher, data, self._scene.options)
        except LookonceError as error:
            drop_traceback(error)
            self._metrics.bad_frames.inc()
            return frame.number, error
        finally:
            self._release(frame)
        answer = partial(self._scene.answer, findings, frame.time, frame.number, self._dropped)
        reply = await asyncio.to_thread(answer) if frame.query.is_tracking else answer()
        return frame.number, reply

    async def _find(self, batcher: Batcher, data: bytes, query: Query) -> Findings:
        """A frame's tiles can take far more memory than its file, so they count too."""
        card, tile_bytes = batcher.pipeline.card, 0
        if query.tiles:
            input_bytes = 3 * card.width * card.height * np.dtype(card.input_type).itemsize
            tile_bytes = input_bytes * await batcher.count_inputs(lambda: data, query)
        self._memory.hold(self._memory.held + tile_bytes)
        try:
            return await batcher.submit(lambda: data, query, is_frame=True)
        finally:
            self._memory.hold(self._memory.held - tile_bytes)

    def _admit(self, data: bytes) -> bytes | LookonceError:
        try:
            check_size(len(data), self._max_frame_bytes)
            self._memory.hold(self._memory.held + len(data))
        except LookonceError as error:
            drop_traceback(error)
            return error
        return data

    def _release(self, frame: SentImage) -> None:
        if isinstance(frame.data, bytes):
            self._memory.hold(self._memory.held - len(frame.data))
