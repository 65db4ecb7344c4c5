"""What to say about one write to a cluster's quota object or Flavor, before it is stored.

kubectl writes a file's objects one at a time, in the file's order. So a new group may name a parent or a flavor that
is still to come, and a deletion may be the first of many: neither is refused.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from quota.elastic.model.flavor import Flavor
from quota.elastic.model.spec import BUILT_IN, QuotaSpec
from quota.elastic.sharing.tree import ancestry
from quota.elastic.specs import advice
from quota.elastic.specs.change import Change
from quota.elastic.specs.flavors import MOST_FLAVORS, flavors_in_use, problems_of
from quota.elastic.specs.objects import QuotaObjects
from quota.elastic.specs.review import review
from quota.elastic.specs.versions import Version
from quota.elastic.specs.violations import Rule, Violation, compared_with
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps

_MAY_COME_LATER = (Rule.EXISTS, Rule.FLAVOR_EXISTS)


@dataclass
class EditReview:
    added: list[Violation] = field(default_factory=list)
    """The rules that the write breaks, or breaks by more. Any of them is a reason to refuse it."""
    tolerated: list[Violation] = field(default_factory=list)
    """Those that it breaks as before, or only until another object is written."""
    warnings: list[str] = field(default_factory=list)

    def take(self, violations: list[Violation]) -> None:
        for each in violations:
            (self.added if each.is_new else self.tolerated).append(each)


class Edits:
    """It changes nothing. `old` is the stored object, which is not the version in force while an edit is held."""

    def __init__(self, state: QuotaState, objects: QuotaObjects) -> None:
        self._state, self._objects = state, objects

    def of_group(self, old: Version | None, new: Version) -> Steps[EditReview]:
        found, spec = EditReview(), new.reading.spec
        if spec.name in BUILT_IN:
            return EditReview(warnings=["the group is built in, so this object is ignored"])
        errors = [list(map(Violation.of, each.reading.errors)) if each else [] for each in (new, old)]
        found.take(compared_with(*errors))
        found.warnings += new.reading.warnings
        if rival := self._rival(new):
            owner = f"{rival.object.kind or 'the object'} {rival.object.metadata.key}"
            if rival.reading.spec.is_quota_group:
                found.warnings.append("a QuotaGroup has the same name, so this object is ignored")
            else:
                found.take([Violation(spec.name, "name", f"{owner} has this name", is_new=old is None)])
            return found
        if old and not old.unreadable and set(new.reading.warnings) - set(old.reading.warnings):
            found.warnings.append("until that is mended, the spec from before this edit stays in force")
        before = Change((old.reading.spec,)) if old and not old.unreadable else None
        for each in (yield from self._violations(before, Change((spec,)))):
            is_early = old is None and each.rule in _MAY_COME_LATER
            (found.added if each.is_new and not is_early else found.tolerated).append(each)
        if not found.added:
            found.warnings += yield from self._advice(spec)
        return found

    def of_group_deletion(self, old: Version) -> Steps[EditReview]:
        name = old.reading.spec.name
        if name in BUILT_IN or not all(_is_same_object(it.latest, old) for it in self._objects.wanting(name)):
            return EditReview()  # The group stays, with another object.
        violations = yield from review(self._state, Change(deleted=frozenset([name])))
        return EditReview(
            warnings=[
                f"{name} {each.subject}; their pods wait until they get another parent or are deleted too"
                for each in violations
                if each.rule is Rule.NOT_IN_USE
            ]
        )

    def of_flavor(self, old: Flavor | None, new: Flavor) -> Steps[EditReview]:
        found = EditReview()
        others = tuple(each for each in self._state.flavors.by_name.values() if each.name != new.name)
        found.take(compared_with(_flavor_violations(new), _flavor_violations(old) if old else []))
        if len(others) >= MOST_FLAVORS:
            problem = f"there can be at most {MOST_FLAVORS} flavors"
            found.take([Violation(new.name, "", problem, is_new=old is None)])
        if not (found.added or found.tolerated):
            before = Change(flavors=(*others, old)) if old and not _flavor_violations(old) else None
            found.take((yield from self._violations(before, Change(flavors=(*others, new)))))
        return found

    def of_flavor_deletion(self, name: str) -> EditReview:
        if group := flavors_in_use(self._state).get(name):
            outcome = (
                "it stays in force while a group names it, but after a restart that group's pods will wait"
            )
            return EditReview(warnings=[f"group {group} names the flavor {name}; {outcome}"])
        return EditReview()

    def _violations(self, stored: Change | None, change: Change) -> Steps[list[Violation]]:
        """A violation is new only if it is worse than both what is in force and what is stored."""
        found = [it for it in (yield from review(self._state, change)) if it.rule is not Rule.KEEPS_TREE]
        if stored and any(each.is_new for each in found):
            return compared_with(found, (yield from review(self._state, stored)))
        return found

    def _rival(self, version: Version) -> Version | None:
        """The other object that has the group's name, and would keep it."""
        rivals = self._objects.wanting(version.reading.spec.name)
        if not rivals or version.reading.spec.is_quota_group or _is_same_object(rivals[0].latest, version):
            return None
        return rivals[0].latest

    def _advice(self, spec: QuotaSpec) -> Steps[list[str]]:
        """On a state with only the groups that advice looks at, so that applying a large tree is not quadratic."""
        live, scratch = self._state, QuotaState(self._state.options)
        scratch.set_flavors(live.flavors.by_name.values())
        names = [name for tree in advice.first_guaranteed(live).values() for name in tree.values()]
        names += live.tree.tree_tops
        if spec.namespace_selector is not None:
            for name, labels in list(live.membership.namespaces.labels.items()):
                if spec.namespace_selector.matches(labels):
                    scratch.put_namespace(name, labels)
                    names.append(live.membership.home(name))
                yield

        def find(name: str) -> QuotaSpec | None:
            return spec if name == spec.name else live.tree.spec(name)

        for name in dict.fromkeys([spec.name, *names]):
            for each in reversed(ancestry(found, find)[0]) if (found := find(name)) else ():
                if each.name not in scratch.groups:
                    scratch.put_quota(each)
                    yield
        group = scratch.groups[spec.name]
        return list(advice.about_group(scratch, group, advice.on_offer(live))) if group.shares else []


def _is_same_object(one: Version, other: Version) -> bool:
    """By name, since an object that is created anew has another UID."""
    return len({(it.object.api_version, it.object.metadata.key) for it in (one, other)}) == 1


def _flavor_violations(flavor: Flavor) -> list[Violation]:
    return [Violation(flavor.name, "", problem) for problem in problems_of(flavor)]
