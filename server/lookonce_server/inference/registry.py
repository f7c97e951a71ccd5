"""The models being served: loaded from their settings, and kept in step with their files."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from lookonce_client.options import Query
from lookonce_client.stamps import Stamp, stamp_of
from lookonce_models import embedded
from lookonce_models.backends.backend import Placement, usable_cores
from lookonce_models.errors import (
    DatasetError,
    LookonceError,
    ModelError,
    OptionError,
    UnavailableError,
    UnknownModelError,
)
from lookonce_models.labels import check_classes, read_labels, relabelled
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import load
from lookonce_models.pipeline import Pipeline
from lookonce_models.watching.classes import Watched, with_labels
from lookonce_server.inference.batcher import Batcher
from lookonce_server.inference.watchdog import Watchdog
from lookonce_server.metrics import Metrics
from lookonce_server.settings import ModelSettings, Settings

Version = Stamp | None
# A white pixel, to try a backend with.
PROBE = b"GIF87a\1\0\1\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


log = logging.getLogger("lookonce")


@dataclass
class Entry:
    """A served model, with the last versions of its file that were loaded, tried and seen."""

    model: ModelSettings
    batcher: Batcher
    loaded: Version
    tried: Version
    seen: Version


class ModelRegistry:
    """Loads the served models, finds them by name, and reloads those whose file changes.

    A model goes by its given name, or its card's, or its file's where two cards agree.
    """

    def __init__(
        self, settings: Settings, metrics: Metrics, watchdog: Watchdog, names: Sequence[str] = ()
    ) -> None:
        self._settings, self._metrics, self._watchdog = settings, metrics, watchdog
        self._cores = settings.cores or usable_cores()
        # While a model is built for a GPU, every batch waits for it.
        self.is_blocking_batches = False
        self.has_lost_gpu = False
        versions = [stamp_of(Path(model.source)) for model in settings.models]
        pipelines = [load_at_start(settings, model) for model in settings.models]
        names = names or _names(settings.models, [each.card.name for each in pipelines])
        models = zip(names, settings.models, versions, pipelines, strict=True)
        self._entries = {
            name: Entry(model, self._serve(pipeline, name), version, version, version)
            for name, model, version, pipeline in models
        }
        # It changes with the models, so that a page need not keep asking for them.
        self.revision = self._revision()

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
        """The batcher of the named model.

        By name, by file name, or as `default`: the embedded model, or else the first.
        """
        if entry := self._entries.get(name):
            return entry.batcher
        for entry in self._entries.values():
            if not name or (name == Path(entry.model.source).stem and not entry.model.name):
                return entry.batcher
        if name == embedded.NAME:
            return self.batchers[0]
        raise UnknownModelError(f"no model {name[:50]!r}; there is {', '.join(self.names)}")

    def choose(self, query: Query) -> Batcher:
        """The query's model, once it is sure that the model has the query's classes."""
        batcher = self.find(query.model)
        check_classes(query, batcher.pipeline.card.labels)
        return batcher

    def name_classes(self, query: Watched) -> Watched:
        """The query with labels for its classes, which keep their meaning over a reload."""
        return with_labels(query, self.find(query.model).pipeline.card.labels)

    async def reload_changed(self) -> None:
        for entry in self._entries.values():
            version = stamp_of(Path(entry.model.source))
            # A file that has changed since the last look may still be being copied.
            if version and version == entry.seen and version != entry.tried:
                entry.tried = version
                await self._replace(entry)
            entry.seen = version
            # Health must not depend on traffic, which stops once a check fails.
            if entry.batcher.failures:
                await self._probe(entry.batcher)

    async def _probe(self, batcher: Batcher) -> None:
        try:
            await batcher.submit(lambda: PROBE, Query())
        except LookonceError:
            # After most CUDA errors, a context stays dead for as long as its process lives.
            self.has_lost_gpu |= batcher.broken and not batcher.pipeline.backend.shares_cores

    async def _replace(self, entry: Entry) -> None:
        # A model keeps its device, or the workers could end up on different ones.
        model = entry.model.on(entry.batcher.pipeline.backend.device)
        self.is_blocking_batches = not entry.batcher.pipeline.backend.shares_cores
        try:
            pipeline = await asyncio.to_thread(load_model, self._settings, model)
        except Exception as error:  # No file, however odd, may end the watch on the others.
            log.error("Keeping the old model: %s", error)
            return
        finally:
            self.is_blocking_batches = False
        # Requests under way hold the old batcher, whose threads end when the last lets go.
        old = entry.batcher.pipeline
        self._metrics.mark_model(old, in_use=False)
        entry.batcher, entry.loaded = self._serve(pipeline, old.card.name), entry.tried
        self.revision = self._revision()

    def _revision(self) -> str:
        """The same in every worker that has loaded the same files."""
        models = [
            (entry.loaded, entry.batcher.pipeline.card.model_dump_json())
            for entry in self._entries.values()
        ]
        return sha256(repr(models).encode()).hexdigest()[:8]

    def _serve(self, pipeline: Pipeline, name: str) -> Batcher:
        pipeline = replace(pipeline, card=pipeline.card.model_copy(update={"name": name}))
        self._metrics.mark_model(pipeline, in_use=True)
        return Batcher(pipeline, self._metrics, self._cores, self._watchdog)


def _names(models: Sequence[ModelSettings], on_cards: Sequence[str]) -> list[str]:
    claimed = [model.name or name for model, name in zip(models, on_cards, strict=True)]
    names = [
        Path(model.source).stem
        if claimed.count(name) > 1 and not model.name and model.source != embedded.NAME
        else name
        for model, name in zip(models, claimed, strict=True)
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ModelError(f"two models are named {repeated[0]}; rename a file, or give one a name")
    return names


def load_model(settings: Settings, model: ModelSettings, workers: int | None = None) -> Pipeline:
    """`workers` is given for a trial of a GPU, as `Placement` describes."""
    own = model.model_dump(exclude_none=True)
    hints = Hints(
        model.size or settings.size,
        model.family or settings.family,
        read_labels(model.labels or settings.labels),
        shared={"size", "labels"} - own.keys() if len(settings.models) > 1 else (),
    )
    device, max_batch = model.device or settings.device, model.max_batch or settings.max_batch
    placement = Placement(
        device, settings.gpu, settings.cores, max_batch, workers, settings.tries_gpu
    )
    loaded = load(model.source, placement, hints)
    log.info("Loaded %s: %s", model.source, loaded.choice)
    # Labels that are given for this very model outrank its file's.
    card = relabelled(loaded.card, hints.labels if model.labels else None)
    return replace(loaded, card=card, max_pixels=settings.max_pixels)


def load_at_start(settings: Settings, model: ModelSettings, workers: int | None = None) -> Pipeline:
    """The same, but a setting that does not fit is reported with its model's name."""
    try:
        return load_model(settings, model, workers)
    except (OptionError, DatasetError) as error:
        raise OptionError(f"model {model.name or model.source}: {error}") from None
