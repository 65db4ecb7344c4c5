"""ElasticQuota objects, from the cache into the engine. They exist whether they are valid or not."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from quota.elastic import QuotaSpec
from quota.elastic.model.spec import BUILT_IN
from quota.elastic.specs.readers import Reading, read_spec
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState
from quota.objects import ElasticQuota, Object
from quota.objects.kinds import ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS, Kind
from server.cluster.cache import ClusterCache
from server.files.errors import one_line

QUOTA_KINDS = (ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS)


@dataclass(eq=False)
class Entry:
    """One object, and the group that stands for it."""

    kind: Kind[ElasticQuota]
    object: ElasticQuota
    reading: Reading
    unreadable: str = ""
    group: str = ""
    """The spec's name; for the younger of two objects with one name, a name made from the object's."""


class QuotaFeed:
    def __init__(self, books: QuotaState, cache: ClusterCache) -> None:
        self._books = books
        self.entries: dict[str, Entry] = {}
        """By UID."""
        self._rivals: dict[str, list[Entry]] = {}
        """By the name that they want, oldest first."""
        self.version = 0
        """Goes up when an object changes in more than its status."""
        for kind in QUOTA_KINDS:
            cache.subscribe(kind, partial(self._on_change, kind))
            cache.subscribe_unreadable(kind, partial(self._on_unreadable, kind))

    def _on_change(
        self, kind: Kind[ElasticQuota], old: ElasticQuota | None, new: ElasticQuota | None
    ) -> None:
        if new:
            self._put(kind, new)
        elif old:
            self._drop(old.metadata.uid)

    def _on_unreadable(self, kind: Kind[ElasticQuota], head: Object, error: str | None) -> None:
        if error is None:
            self._drop(head.metadata.uid)
        else:
            self._put(
                kind, ElasticQuota(api_version=kind.api_version, metadata=head.metadata), one_line(error)
            )

    def _put(self, kind: Kind[ElasticQuota], quota: ElasticQuota, unreadable: str = "") -> None:
        reading = read_spec(quota)
        name = reading.spec.name
        if name in BUILT_IN:
            return
        entry = self.entries.get(quota.metadata.uid)
        if entry is None:
            entry = self.entries[quota.metadata.uid] = Entry(kind, quota, reading)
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

    def _drop(self, uid: str) -> None:
        entry = self.entries.pop(uid, None)
        if entry is None:
            return
        self.version += 1
        name = entry.reading.spec.name
        self._rivals[name].remove(entry)
        if entry.group != name or not self._rivals[name]:
            self._books.remove_quota(entry.group)
        if self._rivals[name]:
            self._settle(name)
        else:
            del self._rivals[name]

    def _settle(self, name: str) -> None:
        """The oldest object gets the name. Each other stands apart, with the namespaces that it claims."""
        oldest, *younger = self._rivals[name]
        if oldest.group not in ("", name):
            self._books.remove_quota(oldest.group)
        fault = oldest.unreadable and f"its object cannot be read: {oldest.unreadable}"
        if name == "root":
            fault = "the name is reserved for the root"
        self._apply(oldest, oldest.reading.spec, fault)
        for entry in younger:
            spec = entry.reading.spec
            stand_in = QuotaSpec(
                entry.object.metadata.key + ("" if entry.kind is ELASTIC_QUOTAS else f".{entry.kind.group}"),
                min=spec.min,
                max=spec.max,
                namespaces=(*spec.namespaces, *own_namespace(spec)),
                created=spec.created,
            )
            fault = f"the older ElasticQuota {oldest.object.metadata.key} has the name {name}"
            self._apply(entry, stand_in, fault)

    def _apply(self, entry: Entry, spec: QuotaSpec, fault: str) -> None:
        entry.group = spec.name
        group = self._books.groups.get(spec.name)
        if group is None or (group.spec, group.spec_error) != (spec, fault):
            self._books.put_quota(spec, fault)
