"""A cluster's Flavors. One that becomes invalid keeps its last good version, and one that is deleted in use stays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from quota.elastic.model.flavor import Flavor
from quota.elastic.model.spec import QuotaSpec, resources_named
from quota.elastic.specs.flavors import MOST_FLAVORS, flavors_in_use, flavors_named, problems_of, why_emptied
from quota.elastic.specs.readers import flavor_from_object
from quota.elastic.state.quota_state import QuotaState
from quota.objects.flavor import FlavorObject
from quota.objects.meta import ObjectMeta


@dataclass(frozen=True, slots=True)
class _Entry:
    metadata: ObjectMeta
    good: Flavor | None
    """Its last valid version."""
    problem: str


class FlavorObjects:
    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self._entries: dict[str, _Entry] = {}
        """By name."""
        self.held: dict[str, str] = {}
        """Those whose last edit waits for a node that it selects, and why."""

    def put(self, given: FlavorObject, unreadable: str = "") -> None:
        flavor, old = flavor_from_object(given), self._entries.get(given.metadata.name)
        problem = f"it cannot be read: {unreadable}" if unreadable else next(problems_of(flavor), "")
        earlier = old.good if old else self._state.flavors.by_name.get(flavor.name)
        self._entries[flavor.name] = _Entry(given.metadata, earlier if problem else flavor, problem)

    def drop(self, name: str) -> None:
        self._entries.pop(name, None)

    def apply(self) -> bool:
        """Returns whether the flavors in force have changed. Of too many, those in force stay, and the oldest join."""
        state, old = self._state, self._state.flavors.by_name
        flavors = {name: it.good for name, it in self._entries.items() if it.good and name in old}
        if deleted := old.keys() - flavors.keys():
            flavors |= {name: old[name] for name in deleted & flavors_in_use(state).keys()}
        for entry in sorted(self._entries.values(), key=_age):
            if entry.good and len(flavors) < MOST_FLAVORS:
                flavors[entry.good.name] = entry.good
        self.held = {name: why for name, each in flavors.items() if (why := why_emptied(state, each))}
        flavors |= {name: old[name] for name in self.held}
        if flavors == old:
            return False
        state.set_flavors(flavors.values())
        return True

    def deleted_in(self, spec: QuotaSpec) -> list[str]:
        """The flavors of a spec that are in force only because groups name them."""
        in_force = self._state.flavors.by_name
        return [
            it for it in flavors_named(resources_named(spec)) if it in in_force and it not in self._entries
        ]

    def problems(self) -> Iterator[tuple[ObjectMeta, str]]:
        for name, entry in self._entries.items():
            is_in_force = name in self._state.flavors.by_name
            if entry.problem:
                outcome = "its last valid version stays in force" if is_in_force else "it has no effect"
                yield entry.metadata, f"{entry.problem}; {outcome}"
            elif name in self.held:
                yield entry.metadata, f"{self.held[name]}; the version from before this edit stays in force"
            elif not is_in_force:
                yield entry.metadata, f"there can be at most {MOST_FLAVORS} flavors, so it has no effect"


def _age(entry: _Entry) -> tuple[float, str]:
    created = entry.metadata.creation_timestamp
    return created.timestamp() if created else 0.0, entry.metadata.name
