"""A cluster's ElasticQuota objects as groups. They exist whether they are valid or not."""

from __future__ import annotations

from dataclasses import dataclass

from quota.elastic.model.spec import BUILT_IN, QuotaSpec
from quota.elastic.specs.readers import Reading, read_spec
from quota.elastic.specs.review import review_all
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState
from quota.objects import ElasticQuota
from quota.objects.kinds import ELASTIC_QUOTAS, Kind
from quota.steps import Steps


@dataclass(eq=False)
class QuotaObject:
    """One object, and the group that stands for it."""

    kind: Kind[ElasticQuota]
    object: ElasticQuota
    reading: Reading
    unreadable: str = ""
    group: str = ""
    """The spec's name; for the younger of two objects with one name, a name made from the object's."""


class QuotaObjects:
    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self.entries: dict[str, QuotaObject] = {}
        """By UID."""
        self._rivals: dict[str, list[QuotaObject]] = {}
        """By the name that they want, oldest first."""
        self.version = 0
        """Goes up when an object changes in more than its status."""

    def put(self, kind: Kind[ElasticQuota], quota: ElasticQuota, unreadable: str = "") -> None:
        reading = read_spec(quota)
        name = reading.spec.name
        if name in BUILT_IN:
            return
        entry = self.entries.get(quota.metadata.uid)
        if entry is None:
            entry = self.entries[quota.metadata.uid] = QuotaObject(kind, quota, reading)
            rivals = self._rivals.setdefault(name, [])
            rivals.append(entry)
            rivals.sort(
                key=lambda each: (each.reading.spec.created, each.object.metadata.key, each.kind.group)
            )
        before = entry.reading
        unchanged = entry.group and (before.spec, before.warnings, entry.unreadable) == (
            reading.spec,
            reading.warnings,
            unreadable,
        )
        entry.object, entry.reading, entry.unreadable = quota, reading, unreadable
        if not unchanged or list(map(str, before.errors)) != list(map(str, reading.errors)):
            self.version += 1
            self._settle(name)

    def drop(self, uid: str) -> None:
        entry = self.entries.pop(uid, None)
        if entry is None:
            return
        self.version += 1
        name = entry.reading.spec.name
        self._rivals[name].remove(entry)
        if entry.group != name or not self._rivals[name]:
            self._state.remove_quota(entry.group)
        if self._rivals[name]:
            self._settle(name)
        else:
            del self._rivals[name]

    def warnings(self) -> Steps[dict[str, list[str]]]:
        """By UID: each thing that is wrong with an object."""
        broken_rules: dict[str, list[str]] = {}
        for violation in (yield from review_all(self._state)):
            broken_rules.setdefault(violation.group, []).append(f"{violation.field}: {violation.problem}")
        found = {}
        for uid, entry in list(self.entries.items()):
            group = self._state.groups.get(entry.group)
            if messages := [
                *(
                    [f"its pods wait, because {group.placement_error}"]
                    if group and group.placement_error
                    else ()
                ),
                *(f"{error.field}: {error.problem}" for error in entry.reading.errors),
                *broken_rules.get(entry.group, ()),
                *entry.reading.warnings,
            ]:
                found[uid] = messages
            yield
        return found

    def _settle(self, name: str) -> None:
        """The oldest object gets the name. Each other stands apart, with the namespaces that it claims."""
        oldest, *younger = self._rivals[name]
        if oldest.group not in ("", name):
            self._state.remove_quota(oldest.group)
        spec_error = oldest.unreadable and f"its object cannot be read: {oldest.unreadable}"
        if name == "root":
            spec_error = "the name is reserved for the root"
        self._apply(oldest, oldest.reading.spec, spec_error)
        for entry in younger:
            spec = entry.reading.spec
            stand_in = QuotaSpec(
                entry.object.metadata.key + ("" if entry.kind is ELASTIC_QUOTAS else f".{entry.kind.group}"),
                min=spec.min,
                max=spec.max,
                namespaces=(*spec.namespaces, *own_namespace(spec)),
                created=spec.created,
            )
            spec_error = f"the older ElasticQuota {oldest.object.metadata.key} has the name {name}"
            self._apply(entry, stand_in, spec_error)

    def _apply(self, entry: QuotaObject, spec: QuotaSpec, spec_error: str) -> None:
        entry.group = spec.name
        group = self._state.groups.get(spec.name)
        if group is None or (group.spec, group.spec_error) != (spec, spec_error):
            self._state.put_quota(spec, spec_error)
