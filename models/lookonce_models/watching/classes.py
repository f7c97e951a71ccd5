"""Hold a query's classes by label, since an id means another class in another model."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from lookonce_client.options import Region, StreamQuery
from lookonce_models.errors import OptionError
from lookonce_models.labels import class_ids

Watched = TypeVar("Watched", bound=StreamQuery)


def with_labels(query: Watched, labels: tuple[str, ...]) -> Watched:
    """The same query, with this model's labels for its classes. Raises if it lacks one."""

    def named(classes: Sequence[str]) -> list[str]:
        ids = sorted(set(class_ids(classes, labels)))
        # Only its id tells apart a class whose label another has too.
        return [labels[each] if labels.index(labels[each]) == each else str(each) for each in ids]

    def in_regions(regions: Mapping[str, Region]) -> dict[str, Region]:
        changed = {}
        for name, region in regions.items():
            own = [labels[each] for each in sorted(class_ids(region.classes, labels))]
            if detected and (unseen := set(own) - set(detected)):
                raise OptionError(f"{name} counts {min(unseen)}, which `classes` leaves out")
            changed[name] = region.model_copy(update={"classes": own})
        return changed

    detected = named(query.classes)
    regions = {"zones": in_regions(query.zones), "lines": in_regions(query.lines)}
    return query.model_copy(update={"classes": detected, **regions})
