"""Kueue's quotas, which are by resource and flavor, as a group's min, max and lending limit.

Say a cohort has two ClusterQueues with a nominalQuota of 4 and 6, and the first has a borrowingLimit of 1. The cohort's
min and max are 10. The first has a min of 4 and a max of 5, and the second a min of 6 and the cohort's max.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from quota.elastic.engine import NO_FLAVOR, flavored
from quota.importing.draft import NO_POD_COUNT, CannotImportError, Draft, Source, read_amount
from quota.objects.kueue import ClusterQueue, Cohort, ResourceAmounts
from quota.quantity import Quantity
from quota.resources import NO_RESOURCES, ResourceList

Pair = tuple[str, str]
"""A resource and a Flavor."""
_ZERO = Quantity()


@dataclass
class Quota:
    """Of one pair. A limit of None is no limit."""

    nominal: Quantity = _ZERO
    """For a cohort, with that of all below it."""
    borrowing: Quantity | None = None
    lending: Quantity | None = None

    @property
    def lent(self) -> Quantity:
        return self.nominal if self.lending is None else min(self.nominal, self.lending)

    def merged(self, other: Quota) -> Quota:
        """For two ResourceFlavors that have the same nodes."""
        return Quota(
            self.nominal + other.nominal,
            None if self.borrowing is None or other.borrowing is None else self.borrowing + other.borrowing,
            None if self.lending is None and other.lending is None else self.lent + other.lent,
        )


@dataclass
class Amounts:
    """Those of one ClusterQueue or cohort."""

    quotas: dict[Pair, Quota] = field(default_factory=dict)
    ceilings: dict[Pair, Quantity] = field(default_factory=dict)

    def add_child(self, child: Amounts) -> None:
        for pair, quota in child.quotas.items():
            self.quotas.setdefault(pair, Quota()).nominal += quota.nominal

    def set_ceilings(self, pairs: Collection[Pair], parent: Amounts | None) -> None:
        """A pair that is not listed cannot be borrowed either."""
        for pair in pairs:
            quota = self.quotas.get(pair, Quota(borrowing=_ZERO))
            if parent is None:
                self.ceilings[pair] = quota.nominal
            elif quota.borrowing is None:
                self.ceilings[pair] = parent.ceilings[pair]
            else:
                self.ceilings[pair] = min(parent.ceilings[pair], quota.nominal + quota.borrowing)

    def min(self) -> ResourceList:
        return self._named({pair: quota.nominal for pair, quota in self.quotas.items()})

    def max(self) -> ResourceList:
        """Work that Kueue admits on a flavor with no labels may land on the nodes of any other."""
        by_flavor = {
            flavored(resource, flavor): ceiling + self.ceilings.get((resource, NO_FLAVOR), _ZERO)
            for (resource, flavor), ceiling in self.ceilings.items()
            if flavor
        }
        return _totals(self.ceilings) + ResourceList(by_flavor)

    def lending_limit(self) -> ResourceList:
        limited = [_name(pair) for pair, quota in self.quotas.items() if quota.lent < quota.nominal]
        return self._named({pair: quota.lent for pair, quota in self.quotas.items()}).mask(limited)

    @staticmethod
    def _named(amounts: Mapping[Pair, Quantity]) -> ResourceList:
        """A plain amount takes in the flavored ones. It is left out where it would be only their sum."""
        named = ResourceList({_name(pair): amount for pair, amount in amounts.items()})
        return named.max(_totals(amounts).mask(named))


def _name(pair: Pair) -> str:
    return flavored(*pair) if pair[1] else pair[0]


def _totals(amounts: Mapping[Pair, Quantity]) -> ResourceList:
    return sum((ResourceList({pair[0]: amount}) for pair, amount in amounts.items()), NO_RESOURCES)


def read_amounts(draft: Draft, source: Source[ClusterQueue | Cohort], flavors: Mapping[str, str]) -> Amounts:
    found, seen = Amounts(), set[tuple[str, str]]()
    for at, group in enumerate(source.object.spec.resource_groups):
        for position, flavor in enumerate(group.flavors):
            path = f"spec.resourceGroups[{at}].flavors[{position}]"
            if flavor.name not in flavors:
                problem = (
                    f"the ResourceFlavor {flavor.name} is not in the input, so its nodes are unknown; add it"
                )
                raise CannotImportError(source, f"{path}.name", problem)
            if {each.name for each in flavor.resources} != set(group.covered_resources):
                raise CannotImportError(source, f"{path}.resources", "they are not the coveredResources")
            for index, each in enumerate(flavor.resources):
                where, pair = f"{path}.resources[{index}]", (each.name, flavors[flavor.name])
                if (each.name, flavor.name) in seen:
                    raise CannotImportError(source, where, f"{each.name} of {flavor.name} is given twice")
                seen.add((each.name, flavor.name))
                if each.name == "pods":
                    draft.note(source, where, NO_POD_COUNT)
                    continue
                quota = _read_quota(source, each, where)
                found.quotas[pair] = found.quotas[pair].merged(quota) if pair in found.quotas else quota
    return found


def _read_quota(source: Source[ClusterQueue | Cohort], given: ResourceAmounts, path: str) -> Quota:
    def limit(text: str | None, key: str) -> Quantity | None:
        if text is not None and not source.object.parent:
            raise CannotImportError(source, f"{path}.{key}", "Kueue allows it only below a cohort")
        return None if text is None else read_amount(text, source, f"{path}.{key}")

    if "@" in given.name or given.name.split() != [given.name]:
        raise CannotImportError(source, f"{path}.name", f"{given.name!r} is not a resource name")
    return Quota(
        read_amount(given.nominal_quota, source, f"{path}.nominalQuota"),
        limit(given.borrowing_limit, "borrowingLimit"),
        limit(given.lending_limit, "lendingLimit"),
    )
