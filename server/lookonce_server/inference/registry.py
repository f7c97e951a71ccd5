"""The models being served, each kept in step with its file."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lookonce_models import embedded
from lookonce_models.backends import sessions
from lookonce_models.backends.devices import usable_cores
from lookonce_models.detector import Detector
from lookonce_models.errors import LookonceError, ModelError, UnavailableError, UnknownModelError
from lookonce_server.http.schemas import Query
from lookonce_server.inference.batcher import Batcher
from lookonce_server.inference.cpu_affinity import CpuAffinity
from lookonce_server.inference.watchdog import Watchdog
from lookonce_server.metrics import Metrics
from lookonce_server.settings import Settings

Version = tuple[int, int, int] | None
# A white pixel, to try a backend with.
PROBE = b"GIF87a\1\0\1\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"

log = logging.getLogger("lookonce")


@dataclass
class Entry:
    source: str
    batcher: Batcher
    tried: Version
    seen: Version


class ModelRegistry:
    """A model goes by the name on its card, or by its file's where two cards share a name."""

    def __init__(
        self, settings: Settings, metrics: Metrics, watchdog: Watchdog, names: Sequence[str] = ()
    ) -> None:
        self._settings, self._metrics, self._watchdog = settings, metrics, watchdog
        self._affinity = CpuAffinity(settings.cores or usable_cores())
        # While a model is built for a GPU, every batch waits for it.
        self.is_blocking_batches = False
        versions = [_version(source) for source in settings.models]
        detectors = [self._load(source) for source in settings.models]
        names = names or _names(settings.models, [each.card.name for each in detectors])
        models = zip(names, settings.models, versions, detectors, strict=True)
        self._entries = {
            name: Entry(source, self._serve(detector, name), version, version)
            for name, source, version, detector in models
        }

    @property
    def batchers(self) -> list[Batcher]:
        return [entry.batcher for entry in self._entries.values()]

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def check_health(self) -> None:
        if any(batcher.broken for batcher in self.batchers):
            raise UnavailableError("a backend keeps failing; see the server log")

    def find(self, name: str) -> Batcher:
        """By name, by file name, or as `default`: the embedded model, or else the first."""
        if entry := self._entries.get(name):
            return entry.batcher
        for entry in self._entries.values():
            if not name or name == Path(entry.source).stem:
                return entry.batcher
        if name == embedded.NAME:
            return self.batchers[0]
        raise UnknownModelError(f"no model {name[:50]!r}; there is {', '.join(self.names)}")

    def choose(self, query: Query) -> Batcher:
        """The query's model, once it is sure that the model has the query's classes."""
        batcher = self.find(query.model)
        query.class_ids(batcher.detector.card.labels)
        return batcher

    async def reload_changed(self) -> None:
        for entry in self._entries.values():
            version = _version(entry.source)
            # A file that has changed since the last look may still be being copied.
            if version and version == entry.seen and version != entry.tried:
                entry.tried = version
                await self._replace(entry)
            entry.seen = version
            # Health must not depend on traffic, which stops once a check fails.
            if entry.batcher.failures:
                with suppress(LookonceError):
                    await entry.batcher.submit(lambda: PROBE, Query())

    async def _replace(self, entry: Entry) -> None:
        self.is_blocking_batches = entry.batcher.detector.backend.provider != sessions.CPU
        try:
            detector = await asyncio.to_thread(self._load, entry.source)
        except Exception as error:  # No file, however odd, may end the watch on the others.
            log.error("Keeping the old model: %s", error)
            return
        finally:
            self.is_blocking_batches = False
        # Requests under way hold the old batcher, whose threads end when the last lets go.
        old = entry.batcher.detector
        self._metrics.mark_model(old, in_use=False)
        entry.batcher = self._serve(detector, old.card.name)

    def _load(self, source: str) -> Detector:
        settings = self._settings
        detector = Detector(
            source,
            device=settings.device,
            size=settings.size,
            family=settings.family,
            labels=settings.labels,
            gpu=settings.gpu,
            cores=settings.cores,
            max_batch=settings.max_batch,
            max_pixels=settings.max_pixels,
        )
        log.info("Loaded %s: %s", source, detector.choice)
        return detector

    def _serve(self, detector: Detector, name: str) -> Batcher:
        detector.card = detector.card.model_copy(update={"name": name})
        self._metrics.mark_model(detector, in_use=True)
        return Batcher(detector, self._metrics, self._affinity, self._watchdog)


def _names(sources: Sequence[str], claimed: Sequence[str]) -> list[str]:
    names = [
        Path(source).stem if claimed.count(name) > 1 and source != embedded.NAME else name
        for source, name in zip(sources, claimed, strict=True)
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ModelError(f"two models are named {repeated[0]}; rename one of the files")
    return names


def _version(source: str) -> Version:
    try:
        status = Path(source).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
