"""A cluster's QuotaGroups and ElasticQuotas as groups. They exist whether they are valid or not.

An edit that breaks a rule is *held*: the version before it stays in force, until the object or those around it change.
An object that is invalid from the start has no such version. It is applied as far as it can be, and is in doubt.
A QuotaGroup with the name of an ElasticQuota is an edit of that group, and *supersedes* the ElasticQuota.
A group whose spec in force names an unknown flavor stands apart, and its pods wait, until that Flavor comes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from quota.elastic.model.spec import BUILT_IN, QuotaSpec, resources_named
from quota.elastic.specs.change import Change
from quota.elastic.specs.flavor_objects import FlavorObjects
from quota.elastic.specs.flavors import flavors_named, lack_of_flavor
from quota.elastic.specs.object_problems import find_problems
from quota.elastic.specs.orphans import Orphans
from quota.elastic.specs.pauses import is_pausing
from quota.elastic.specs.quota_object import QuotaObject
from quota.elastic.specs.review import review
from quota.elastic.specs.versions import Version, noted_version
from quota.elastic.specs.violations import Rule, Violation
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState
from quota.objects.flavor import FlavorObject
from quota.objects.kinds import ELASTIC_QUOTAS, QUOTA_GROUPS, Kind
from quota.objects.quotas import GroupObject
from quota.steps import Steps, finish


class QuotaObjects:
    def __init__(self, state: QuotaState, orphan_grace: float) -> None:
        self._state, self.orphans = state, Orphans(state, orphan_grace)
        self.flavors = FlavorObjects(state)
        self.entries: dict[str, QuotaObject] = {}
        """By UID."""
        self._rivals: dict[str, list[QuotaObject]] = {}
        """By the name that they want, oldest first."""
        self._pausing: dict[str, str] = {}
        """By UID: the objects that have the annotation which pauses evictions."""
        self._namespaces_error = self._flavors_error = ""
        self._version = 0
        """Goes up when an object changes in more than its status."""
        self.reviewed = 0
        """The version that the objects' `problems`, and the state's doubts, are of."""

    @property
    def is_reviewed(self) -> bool:
        return self.reviewed == self._version

    @property
    def paused_by(self) -> str:
        """An object on which an operator has paused all evictions."""
        return next(iter(self._pausing.values()), "")

    def wanting(self, name: str) -> list[QuotaObject]:
        """The objects that stand for a group of this name. The first has it."""
        return self._rivals.get(name, [])

    def put(self, kind: Kind[Any], quota: GroupObject, unreadable: str = "") -> None:
        meta, latest = quota.metadata, Version.of(quota, unreadable)
        self._note_pause(meta.uid, meta.key if is_pausing(meta) else "")
        name = latest.reading.spec.name
        if name in BUILT_IN:
            return
        if entry := self.entries.get(meta.uid):
            is_edited = not latest.says_the_same(entry.latest)
            entry.latest, entry.in_force = latest, entry.in_force if is_edited or entry.is_held else latest
            if is_edited:
                self._version += 1
                self._try_alone(entry)
            return
        rivals = self._rivals.setdefault(name, [])
        entry = self.entries[meta.uid] = QuotaObject(kind, latest, noted_version(quota) or latest)
        rivals.append(entry)
        rivals.sort(key=lambda each: each.seniority)
        first = rivals[0]
        # At the start, the two kinds are listed in either order.
        takes_over = len(rivals) > 1 and first.is_new_group and (first is entry or not self.reviewed)
        if takes_over:
            first.in_force = rivals[1].in_force
        self._version += 1
        self._assign_name(name)
        if takes_over:
            self._try_alone(first)

    def put_flavor(self, flavor: FlavorObject, unreadable: str = "") -> None:
        self.flavors.put(flavor, unreadable)
        self._version += 1
        self._follow_flavors()

    def drop_flavor(self, name: str) -> None:
        """It goes at the next review, unless a group names it."""
        self.flavors.drop(name)
        self._version += 1

    def follow_nodes(self) -> None:
        if self.flavors.held:
            self._follow_flavors()

    def note_flavors(self, error: str) -> None:
        """Why Flavors cannot be read, or nothing. A group that lacks one is told."""
        if error != self._flavors_error:
            self._flavors_error = error
            self._version += 1

    def put_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        if labels is not None:
            self.orphans.note_labels(name, labels)
        self._state.put_namespace(name, labels)

    def note_namespaces(self, error: str) -> None:
        """Why the namespaces' labels cannot be trusted, or nothing. A group with a selector is then in doubt."""
        if error != self._namespaces_error:
            self._namespaces_error = error
            self._version += 1

    def drop(self, uid: str) -> None:
        self._note_pause(uid, "")
        entry = self.entries.pop(uid, None)
        if entry is None:
            return
        self._version += 1
        name = entry.latest.reading.spec.name
        self._rivals[name].remove(entry)
        if entry.group != name or not self._rivals[name]:
            self._remove(entry.group)
        if self._rivals[name]:
            self._assign_name(name)
        else:
            del self._rivals[name]

    def review(self) -> Steps[None]:
        """Apply the held edits that have become valid, and find what is wrong with each object."""
        if self.is_reviewed:
            return
        yield from self._retry_held()
        self._follow_flavors()
        version = self._version
        found = yield from find_problems(
            self._state, self.entries, self.flavors, self._namespaces_error, self._flavors_error
        )
        if version > self.reviewed:
            self.reviewed = version
            found.publish(self._state)

    def _follow_flavors(self) -> None:
        if self.flavors.apply():
            self._version += 1
            for name, rivals in self._rivals.items():
                if flavors_named(resources_named(rivals[0].in_force.reading.spec)):
                    self._assign_name(name)

    def _note_pause(self, uid: str, key: str) -> None:
        if self._pausing.pop(uid, "") != key:
            self._state.version += 1
        if key:
            self._pausing[uid] = key

    def _try_alone(self, entry: QuotaObject) -> None:
        """An edit is held if it makes anything worse. A group that stands apart has no place to lose."""
        entry.objections = entry.new_misreadings
        if not (entry.objections or entry.is_superseded) and self._state.groups[entry.group].shares:
            entry.objections = [each.text for each in finish(self._worsened([entry]))]
        if not entry.objections:
            self._adopt(entry)

    def _retry_held(self) -> Steps[None]:
        """Some edits are valid only together, as when two groups swap their namespaces."""
        held = [each for each in self.entries.values() if each.is_held]
        together = [each for each in held if not (each.is_superseded or each.new_misreadings)]
        version = self._version
        while together and (violations := (yield from self._worsened(together))):
            blamed = {name for each in violations for name in (each.group, *each.others)}
            rest = [each for each in together if each.group not in blamed]
            together = rest if len(rest) < len(together) else []
        for entry in together if version == self._version else ():
            self._adopt(entry)
        for entry in held:
            if entry.is_held and self.entries.get(entry.latest.object.metadata.uid) is entry:
                self._try_alone(entry)
                yield

    def _worsened(self, entries: list[QuotaObject]) -> Steps[list[Violation]]:
        """An object may move to another tree: only ApplyQuota can tell its caller to delete the group first."""
        violations = yield from review(
            self._state, Change(tuple(each.latest.reading.spec for each in entries))
        )
        return [each for each in violations if each.is_new and each.rule is not Rule.KEEPS_TREE]

    def _adopt(self, entry: QuotaObject) -> None:
        entry.in_force, entry.objections = entry.latest, []
        self._version += 1
        self._assign_name(entry.latest.reading.spec.name)

    def _assign_name(self, name: str) -> None:
        """The oldest object gets the name. Each other stands apart, with the namespaces that it claims.

        A QuotaGroup counts as the oldest. The ElasticQuota that would have had the name is then passed over.
        """
        oldest, *younger = self._rivals[name]
        if oldest.group not in ("", name):
            self._remove(oldest.group)
        spec_error = (
            oldest.in_force.misreadings[0]
            if oldest.in_force.unreadable
            else lack_of_flavor(oldest.in_force.reading.spec, self._state.flavors)
        )
        if name == "root":
            spec_error = "the name is reserved for the root"
        self._apply(oldest, oldest.in_force.reading.spec, spec_error)
        if oldest.kind is QUOTA_GROUPS and younger:
            oldest = younger.pop(0)
            if oldest.group not in ("", name):
                self._remove(oldest.group)
            oldest.group, oldest.is_superseded = name, True
        for entry in younger:
            spec, key = entry.in_force.reading.spec, entry.latest.object.metadata.key
            stand_in = QuotaSpec(
                key + ("" if entry.kind is ELASTIC_QUOTAS else f".{entry.kind.group}"),
                min=spec.min,
                max=spec.max,
                namespaces=(*spec.namespaces, *own_namespace(spec)),
                created=spec.created,
            )
            spec_error = f"the older ElasticQuota {oldest.latest.object.metadata.key} has the name {name}"
            self._apply(entry, stand_in, spec_error)

    def _apply(self, entry: QuotaObject, spec: QuotaSpec, spec_error: str) -> None:
        entry.group, entry.is_superseded = spec.name, False
        group = self._state.groups.get(spec.name)
        if group is None or (group.spec, group.spec_error) != (spec, spec_error):
            self.orphans.note(spec.name, spec)
            self._state.put_quota(spec, spec_error)

    def _remove(self, name: str) -> None:
        self.orphans.note(name, None)
        self._state.remove_quota(name)
