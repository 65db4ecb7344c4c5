"""The usage of whole quotas, across all evaluators."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from quota.objects.devices import PER_CLASS
from quota.objects.kinds import RESOURCE_QUOTAS
from quota.objects.quotas import ResourceQuota
from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.lister import Lister, NotSyncedError, namespace_of, records
from quota.resourcequota.registry import Configuration
from quota.resourcequota.scopes import scopes_of
from quota.resources import NO_RESOURCES, ResourceList
from quota.steps import finish

_SLICE = 50
"""Objects between pauses: a few milliseconds' work even if no two are alike."""


@dataclass(frozen=True)
class QuotaUsage:
    """A quota and what it has been charged. A name of `hard` in neither field is one that nothing tracks."""

    quota: ResourceQuota
    used: ResourceList
    unknown: frozenset[str] = frozenset()
    """Names that are tracked, but whose usage cannot be known."""


def quota_usage(
    quota: ResourceQuota, lister: Lister, now: datetime, configuration: Configuration | None = None
) -> QuotaUsage:
    """What the quota controller would record. Raises `NotSyncedError` or `ScopeError`."""
    return finish(quota_usage_in_slices(quota, lister, now, configuration))


def namespace_usage(
    namespace: str, lister: Lister, now: datetime, configuration: Configuration | None = None
) -> list[QuotaUsage]:
    """The same for each quota in a namespace, in order of name."""
    return finish(namespace_usage_in_slices(namespace, lister, now, configuration))


def namespace_usage_in_slices(
    namespace: str,
    lister: Lister,
    now: datetime,
    configuration: Configuration | None = None,
    *,
    only: str | None = None,
) -> Generator[None, None, list[QuotaUsage]]:
    """`namespace_usage` as a generator that pauses often and returns the result.

    `only` names the one resource to list, which is enough to admit its objects. The rest is then unknown.
    """
    quotas = records(lister, RESOURCE_QUOTAS, namespace)
    if quotas is None:
        raise NotSyncedError(RESOURCE_QUOTAS.resource)
    usages = []
    for quota in sorted(quotas, key=lambda quota: quota.metadata.name):
        usages.append((yield from quota_usage_in_slices(quota, lister, now, configuration, only=only)))
        yield
    return usages


def quota_usage_in_slices(
    quota: ResourceQuota,
    lister: Lister,
    now: datetime,
    configuration: Configuration | None = None,
    *,
    only: str | None = None,
) -> Generator[None, None, QuotaUsage]:
    """The same for `quota_usage`."""
    scopes_of(quota)  # A bad scope is an error even where there is nothing to count.
    spec = quota.spec
    used, unknown = NO_RESOURCES, set[str]()
    for evaluator in _evaluators(spec.hard, lister, configuration or Configuration()):
        names = evaluator.matching_resources(spec.hard)
        if not names:
            continue
        wanted = only in (None, evaluator.resource)
        items = lister.objects(evaluator.resource, namespace_of(quota)) if wanted else None
        if items is None:
            unknown.update(names)
            continue
        for start in range(0, len(items) or 1, _SLICE):
            part = items[start : start + _SLICE]
            used += evaluator.usage_stats(part, names, now, spec.scopes, spec.scope_selector)
            yield
    # Kubernetes tracks these names even where the configuration has no evaluator for them.
    unknown.update(name for name in spec.hard if name.endswith(PER_CLASS) and name not in used)
    return QuotaUsage(quota, used.mask(name for name in spec.hard if name not in unknown), frozenset(unknown))


def counted_resources(hard: ResourceList, configuration: Configuration) -> set[str]:
    """The resources whose objects a quota's usage depends on, if there are such resources."""
    tracked = {one.resource for one in configuration.evaluators.list() if one.matching_resources(hard)}
    counted = {name.removeprefix("count/") for name in hard if name.startswith("count/")}
    return (tracked | counted) - configuration.ignored_resources


def _evaluators(hard: ResourceList, lister: Lister, configuration: Configuration) -> list[Evaluator[Any]]:
    """Those that `hard` needs: the registered ones, and a count for each other resource that exists."""
    named = counted_resources(hard, configuration)
    resources = [name for name in named if configuration.evaluators.get(name) or lister.serves(name)]
    return list(filter(None, map(configuration.evaluator_for, sorted(resources))))
