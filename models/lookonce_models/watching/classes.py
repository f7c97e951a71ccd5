"""Hold a query's classes by label, since an id means another class in another model."""

from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from typing import TypeVar

from lookonce_client.images import ImageLike
from lookonce_client.options import Query, Region, StreamQuery
from lookonce_models.errors import OptionError
from lookonce_models.findings import Find, Findings
from lookonce_models.labels import by_label, class_ids
from lookonce_models.watching.alerts import QueryWithRules, Rule

Watched = TypeVar("Watched", bound=StreamQuery)

# Another server may replace its model, and its answers do not show which classes that one lacks.
SECONDS_BETWEEN_LABEL_CHECKS = 2.0


def with_labels(query: Watched, labels: tuple[str, ...]) -> Watched:
    """The same query, with this model's labels for its classes. Raises if it lacks one."""

    def named(classes: Sequence[str] | None) -> list[str]:
        ids = sorted(set(class_ids(classes, labels)))
        # Only its id tells apart a class whose label another has too.
        return [labels[each] if labels.index(labels[each]) == each else str(each) for each in ids]

    def narrowed(name: str, classes: Sequence[str], among: Sequence[str]) -> dict[str, list[str]]:
        own = [labels[each] for each in sorted(class_ids(classes, labels))]
        if among and (unseen := set(own) - set(among)):
            raise OptionError(f"{name} counts {min(unseen)}, which `classes` leaves out")
        return {"classes": own}

    def in_regions(regions: Mapping[str, Region]) -> dict[str, Region]:
        return {
            name: region.model_copy(update=narrowed(name, region.classes, detected))
            for name, region in regions.items()
        }

    def in_rule(name: str, rule: Rule) -> Rule:
        region = zones.get(rule.zone or "") or lines.get(rule.line or "")
        among = (region and region.classes) or detected
        return rule.model_copy(update=narrowed(f"the alert {name}", rule.classes, among))

    detected = named(query.classes)
    zones, lines = in_regions(query.zones), in_regions(query.lines)
    changed: dict[str, object] = {"classes": detected or None, "zones": zones, "lines": lines}
    changed["class_confidence"] = by_label(query.class_confidence, labels)
    if isinstance(query, QueryWithRules):
        changed["rules"] = {name: in_rule(name, rule) for name, rule in query.rules.items()}
    return query.model_copy(update=changed)


def checking_labels(
    find: Find, labels_of: Callable[[str], tuple[str, ...]], query: StreamQuery
) -> Find:
    """Another server's `find`, which raises once its model lacks one of the query's classes."""
    due = monotonic() + SECONDS_BETWEEN_LABEL_CHECKS

    def checked(image: ImageLike, options: Query) -> Findings:
        nonlocal due
        if monotonic() >= due:
            with_labels(query, labels_of(query.model))
            due = monotonic() + SECONDS_BETWEEN_LABEL_CHECKS
        return find(image, options)

    return checked if query.names_classes else find
