"""A change to the groups, the flavors and the capacity."""

from __future__ import annotations

from collections.abc import Iterable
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
        """
        given = {spec.name: spec.namespace for spec in self.specs}
        lacking = {
            old.name
            for old in existing
            if old.name not in given or (self.is_of_objects and given[old.name] != old.namespace)
        }
        return replace(self, deleted=self.deleted | lacking.difference(BUILT_IN))
