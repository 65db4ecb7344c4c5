"""A change to the groups and the capacity."""

from __future__ import annotations

from dataclasses import dataclass

from quota.elastic.model.spec import QuotaSpec
from quota.resources import ResourceList


@dataclass(frozen=True, slots=True)
class Change:
    """The deletions come first."""

    specs: tuple[QuotaSpec, ...] = ()
    deleted: frozenset[str] = frozenset()
    capacity: ResourceList | None = None
    is_of_objects: bool = False
    """Whether it is to be made with kubectl. A spec from another namespace is then a second object, not an edit."""
