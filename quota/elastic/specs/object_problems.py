"""What is wrong with each of a cluster's quota objects, in the words of its status and Events."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from quota.elastic.specs.flavor_objects import FlavorObjects
from quota.elastic.specs.flavors import lack_of_flavor
from quota.elastic.specs.quota_object import QuotaObject
from quota.elastic.specs.review import doubted_by, review_all
from quota.elastic.specs.violations import Violation
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


@dataclass
class ObjectProblems:
    violations: list[Violation]
    by_object: dict[QuotaObject, list[str]] = field(default_factory=dict)
    lacking_only_flavors: set[QuotaObject] = field(default_factory=set)
    misread: dict[str, str] = field(default_factory=dict)
    """By group: the first thing that its object says and its spec lacks."""

    def publish(self, state: QuotaState) -> None:
        """Tell the objects and the state, with no pause in between."""
        for entry, problems in self.by_object.items():
            entry.problems, entry.lacks_only_flavors = problems, entry in self.lacking_only_flavors
        state.warnings = {
            entry.group: problems[0]
            for entry, problems in self.by_object.items()
            if problems and not entry.is_superseded
        }
        state.doubts.misread, state.doubts.broken = self.misread, doubted_by(state, self.violations)
        state.version += 1


def find_problems(
    state: QuotaState,
    entries: Mapping[str, QuotaObject],
    flavors: FlavorObjects,
    namespaces_error: str,
    flavors_error: str,
) -> Steps[ObjectProblems]:
    """The two errors say why Namespaces and Flavors cannot be read, if they cannot."""
    found, broken_rules = ObjectProblems((yield from review_all(state))), dict[str, list[str]]()
    for violation in found.violations:
        broken_rules.setdefault(violation.group, []).append(violation.text)
    for entry in list(entries.values()):
        problems = found.by_object[entry] = []
        if entry.is_superseded:
            problems.append(f"the QuotaGroup {entry.group} takes its place, so this object can be deleted")
            continue
        spec, misreadings = entry.in_force.reading.spec, entry.in_force.misreadings
        if namespaces_error and spec.namespace_selector is not None:
            misreadings.append(f"namespaceSelector: {namespaces_error}")
        problems += [f"{each}; the spec from before this edit stays in force" for each in entry.objections]
        if (group := state.groups.get(entry.group)) and group.placement_error:
            problems.append(f"its pods wait, because {group.placement_error}")
        problems += () if entry.in_force.unreadable else misreadings
        problems += broken_rules.get(entry.group, ())
        if flavors_error and lack_of_flavor(entry.latest.reading.spec, state.flavors):
            problems.append(flavors_error)
        if (deleted := flavors.deleted_in(spec)) and not problems:
            found.lacking_only_flavors.add(entry)
        problems += [
            f"the Flavor {each} has been deleted; it stays in force while a group names it, "
            "but after a restart this group's pods will wait"
            for each in deleted
        ]
        if misreadings:
            found.misread[entry.group] = misreadings[0]
        yield
    return found
