"""The contract between ResourceQuota and one kind of object."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Generic, TypeVar

from quota.objects.meta import Object
from quota.objects.quotas import ResourceQuota, ScopeRequirement, ScopeSelector
from quota.quantity import Quantity
from quota.resourcequota.request import Operation, Request
from quota.resourcequota.scopes import requirements, scopes_of
from quota.resources import ResourceList

T = TypeVar("T", bound=Object)


class Evaluator(ABC, Generic[T]):
    """Says what the objects of one resource use. A subclass gives `resource`, `tracks` and `usage`."""

    resource: str
    """The plural and, unless it is the core group, the API group: `pods`, `deployments.apps`."""

    @abstractmethod
    def tracks(self, name: str) -> bool:
        """Whether these objects count towards this name in a quota's `hard`."""

    @abstractmethod
    def usage(self, item: T, now: datetime) -> ResourceList:
        """What one object uses, by the names that quotas use."""

    def handles(self, request: Request) -> bool:
        """Whether the request can change usage."""
        return request.operation is Operation.CREATE

    def matches_scope(self, scope: ScopeRequirement, item: T) -> bool:
        return False

    def constraints(self, required: Collection[str], item: T) -> Mapping[str, tuple[str, ...]]:
        """Each name in `required` that the object must give a figure for, with the parts that do not."""
        return {}

    def matching_resources(self, names: Iterable[str]) -> list[str]:
        return sorted(filter(self.tracks, names))

    def matching_scopes(self, item: T, scopes: Iterable[ScopeRequirement]) -> list[ScopeRequirement]:
        return [scope for scope in scopes if self.matches_scope(scope, item)]

    def matches(self, quota: ResourceQuota, item: T) -> bool:
        """Whether the quota limits something that is tracked here, and the object is in all its scopes."""
        in_scope = all(self.matches_scope(scope, item) for scope in scopes_of(quota))
        return in_scope and any(map(self.tracks, quota.spec.hard))

    def uncovered_scopes(
        self, limited: Iterable[ScopeRequirement], matched: Iterable[ScopeRequirement]
    ) -> list[ScopeRequirement]:
        """The limited scopes whose name is not among the quotas' scopes that an object matched."""
        covered = {scope.scope_name for scope in matched}
        return [scope for scope in limited if scope.scope_name not in covered]

    def usage_stats(
        self,
        items: Iterable[T],
        resources: Iterable[str],
        now: datetime,
        scopes: Iterable[str] = (),
        scope_selector: ScopeSelector | None = None,
    ) -> ResourceList:
        """The total for each of `resources`, from zero, over those of a namespace's objects in scope."""
        for scope in requirements(scopes, scope_selector):
            items = [item for item in items if self.matches_scope(scope, item)]
        totals = dict.fromkeys(resources, Quantity())
        # Replicas are counted first, so that the arithmetic is done once for them all.
        for usage, count in Counter(self.usage(item, now) for item in items).items():
            for name, quantity in usage.items():
                if name in totals:
                    totals[name] += quantity * count
        return ResourceList(totals)
