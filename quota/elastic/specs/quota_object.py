"""One QuotaGroup or ElasticQuota of a cluster: its latest version, the one in force, and what is wrong with it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from quota.elastic.specs.versions import Version, note
from quota.objects import QuotaGroup
from quota.objects.kinds import QUOTA_GROUPS, Kind


@dataclass(eq=False)
class QuotaObject:
    """One object, and the group that stands for it."""

    kind: Kind[Any]
    latest: Version
    in_force: Version
    group: str = ""
    """The spec's name; for the younger of two objects with one name, a name made from the object's."""
    objections: list[str] = field(default_factory=list)
    """Why the latest version is held."""
    problems: list[str] = field(default_factory=list)
    """Each thing that was wrong with the object at the last review."""
    is_superseded: bool = False
    lacks_only_flavors: bool = False
    """Whether all its problems are Flavors that were deleted, and that stay in force for it."""

    @property
    def is_held(self) -> bool:
        return self.in_force is not self.latest

    @property
    def seniority(self) -> tuple[bool, float, str, str]:
        """Of the objects that want one name, the least has it: a QuotaGroup, or else the oldest."""
        latest = self.latest
        return (
            self.kind is not QUOTA_GROUPS,
            latest.reading.spec.created,
            latest.object.metadata.key,
            self.kind.group,
        )

    @property
    def is_new_group(self) -> bool:
        """Whether it is a QuotaGroup with no status. A status tells a restarted server which spec was in force."""
        quota = self.latest.object
        return isinstance(quota, QuotaGroup) and not (
            quota.status.observed_generation or quota.status.invalid
        )

    @property
    def new_misreadings(self) -> list[str]:
        """What cannot be read in the latest version, and could in the one in force."""
        old = self.in_force
        return (
            []
            if old.unreadable
            else [each for each in self.latest.misreadings if each not in old.misreadings]
        )

    @property
    def note(self) -> str | None:
        """What its annotation `fairweir.io/invalid`, or a QuotaGroup's `status.invalid`, should say."""
        earlier = self.in_force.object if self.is_held else None
        return note(self.problems, self.latest.object, earlier) if self.problems else None
