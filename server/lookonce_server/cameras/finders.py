"""Run the network on a camera's frames: on this server, or on another."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Protocol

from lookonce_client.clients import AsyncClient
from lookonce_client.options import Options
from lookonce_models.errors import LookonceError, UnauthorizedError, UnavailableError
from lookonce_models.findings import Findings
from lookonce_models.video.causes import cause_of
from lookonce_models.video.reading import Frame
from lookonce_models.watching.classes import SECONDS_BETWEEN_LABEL_CHECKS, with_labels
from lookonce_models.watching.focus import WHOLE
from lookonce_models.watching.scene import Scene
from lookonce_server.cameras.settings import CameraSettings
from lookonce_server.cameras.turns import Turns
from lookonce_server.inference.batcher import Batcher
from lookonce_server.inference.registry import ModelRegistry

SECONDS_TO_ANSWER = 5.0


class Finder(Protocol):
    async def prepare(self, scene: Scene) -> None:
        """Before each look, see that the scene names its classes by labels that the model has."""

    async def find(self, frame: Frame, scene: Scene) -> Findings: ...


class LocalFinder(Finder):
    def __init__(self, camera: CameraSettings, registry: ModelRegistry, turns: Turns) -> None:
        self._camera, self._registry, self._turns = registry.name_classes(camera), registry, turns
        self._revision = ""
        self._warmed: object = None

    async def prepare(self, scene: Scene) -> None:
        if self._revision != self._registry.revision:
            scene.change(self._registry.name_classes(self._camera))
            self._revision = self._registry.revision

    async def find(self, frame: Frame, scene: Scene) -> Findings:
        async with self._turns.take(scene.is_urgent):
            batcher = self._registry.choose(scene.options)
            await self._warm(batcher, frame, scene.options)
            return await batcher.submit(frame.pixels, scene.options, is_frame=True)

    async def _warm(self, batcher: Batcher, frame: Frame, options: Options) -> None:
        """Have the whole picture's shape compiled now: the focus widens just as objects cross."""
        pipeline = batcher.pipeline
        if options.focus and pipeline.card.fast_shapes and self._warmed is not pipeline.identity:
            whole = options.model_copy(update={"focus": WHOLE})
            await batcher.submit(frame.pixels, whole, is_frame=True)
            self._warmed = pipeline.identity


class RemoteFinder(Finder):
    def __init__(self, camera: CameraSettings, server: str) -> None:
        self._camera, self._check_due = camera, monotonic()
        self._labels: tuple[str, ...] = ()
        # Nothing is tried again: by then there is a newer frame.
        self._client = AsyncClient(
            server, api_key=camera.api_key, timeout=SECONDS_TO_ANSWER, retries=0
        )

    async def prepare(self, scene: Scene) -> None:
        if monotonic() < self._check_due:
            return
        with _blaming_the_server():
            labels = await self._client.labels(self._camera.model)
        if labels != self._labels:
            self._camera, self._labels = with_labels(self._camera, labels), labels
            scene.change(self._camera)
        self._check_due = monotonic() + SECONDS_BETWEEN_LABEL_CHECKS

    async def find(self, frame: Frame, scene: Scene) -> Findings:
        pixels = await asyncio.to_thread(frame.pixels)
        with _blaming_the_server():
            return Findings.from_result(await self._client.run(pixels, scene.options))


@contextmanager
def _blaming_the_server() -> Iterator[None]:
    try:
        yield
    except UnauthorizedError:
        raise UnavailableError("its server failed: the `api_key` is missing or wrong") from None
    except LookonceError as error:
        cause = cause_of(error.__cause__, SECONDS_TO_ANSWER) if error.__cause__ else error
        raise UnavailableError(f"its server failed: {cause}") from None
