"""A change to the groups, the flavors and the capacity."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from quota.elastic.model.flavor import Flavor
from quota.elastic.model.spec import BUILT_IN, QuotaSpec
from quota.resources import ResourceList


@dataclass(frozen=True, slots=True)
class Change:
    """The deletions come first."""

    specs: tuple[QuotaSpec, ...] = ()
    deleted: frozenset[str] = frozenset()
    capacity: ResourceList | None = None
    is_of_objects: bool = False
    """Whether it is to be made with kubectl. A spec from another namespace is then a second object, not an edit."""
    flavors: tuple[Flavor, ...] | None = None
    """All the flavors afterwards. None leaves them as they are."""

    def pruning(self, existing: Iterable[QuotaSpec]) -> Change:
        """The change that also deletes each existing group that `specs` lack.

        An object that has moved to another namespace is another object, so its group is deleted and made anew.
        A QuotaGroup takes over the group of an ElasticQuota.
        """
        given = {spec.name: spec for spec in self.specs}
        lacking = {
            old.name
            for old in existing
            if old.name not in given or (self.is_of_objects and is_another_object(old, given[old.name]))
        }
        return replace(self, deleted=self.deleted | lacking.difference(BUILT_IN))


def is_another_object(old: QuotaSpec, new: QuotaSpec) -> bool:
    """Of two specs with one name: whether the new one's object could have the group only once the old one is gone."""
    return old.namespace != new.namespace and not new.is_quota_group


def superseded(specs: Sequence[QuotaSpec]) -> set[int]:
    """The positions of the ElasticQuotas that a QuotaGroup of the same name is in force for."""
    taken = {spec.name for spec in specs if spec.is_quota_group}
    return {at for at, spec in enumerate(specs) if spec.name in taken and not spec.is_quota_group}
