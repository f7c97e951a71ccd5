"""Load one served model, from its own settings and the server's."""

import logging
from dataclasses import replace

from lookonce_models.backends.devices import Placement
from lookonce_models.errors import DatasetError, OptionError
from lookonce_models.labels import read_labels, relabelled
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import load
from lookonce_models.pipeline import Pipeline
from lookonce_server.settings import ModelSettings, Settings

log = logging.getLogger("lookonce")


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
    loaded = load(
        model.source, Placement(device, settings.gpu, settings.cores, max_batch, workers), hints
    )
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
