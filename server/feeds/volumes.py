"""What a waiting pod's PersistentVolumeClaims add to where it may run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from quota.elastic import QuotaPod
from quota.elastic.engine import placements
from quota.objects import Object, PersistentVolumeClaim, Pod
from quota.objects.kinds import CLAIMS, PODS, STORAGE_CLASSES, VOLUMES, Kind
from server.cluster.cache import ClusterCache
from server.cluster.store import RecordT
from server.feeds.served import when_served_changes

VOLUME_KINDS = (CLAIMS, VOLUMES, STORAGE_CLASSES)

_Key = tuple[str, str, str]
"""Kind, namespace and name."""


class VolumeFeed:
    """Until all three kinds can be read, volumes are taken to allow every node."""

    def __init__(self, cache: ClusterCache, feed_again: Callable[[Pod], None]) -> None:
        self._cache, self._feed_again = cache, feed_again
        self._pods: dict[str, tuple[Pod, list[_Key]]] = {}
        """By UID: each waiting pod with claims, and the objects that were looked up for it."""
        self._readers: dict[_Key, set[str]] = {}
        self._ephemeral: dict[str, set[str]] = {}
        """By a pod's UID: the claims that it owns."""
        for kind in VOLUME_KINDS:
            cache.subscribe(kind, partial(self._on_change, kind))

    def applied_to(self, pod: QuotaPod, record: Pod) -> QuotaPod:
        self.forget(pod.uid)
        if pod.node_name or not (pod.has_claims and pod.placement):
            return pod
        keys: list[_Key] = []
        self._pods[pod.uid] = record, keys
        if not self._is_readable():
            return pod

        def read(kind: Kind[RecordT], namespace: str, name: str) -> RecordT | None:
            keys.append(key := (kind.name, namespace, name))
            self._readers.setdefault(key, set()).add(pod.uid)
            return self._cache.store(kind).get(namespace, name)

        named = [
            each.persistent_volume_claim.claim_name
            for each in record.spec.volumes
            if each.persistent_volume_claim
        ]
        claims = {
            name: read(CLAIMS, pod.namespace, name)
            for name in (*named, *sorted(self._ephemeral.get(pod.uid, ())))
        }
        specs = {name: claim.spec for name, claim in claims.items() if claim}
        volumes = {
            name: read(VOLUMES, "", spec.volume_name) for name, spec in specs.items() if spec.volume_name
        }
        classes = {
            name: read(STORAGE_CLASSES, "", spec.storage_class_name or "") for name, spec in specs.items()
        }
        return replace(pod, placement=placements.with_volumes(pod.placement, claims, volumes, classes))

    def forget(self, uid: str) -> None:
        if known := self._pods.pop(uid, None):
            for key in set(known[1]):
                self._readers[key].remove(uid)
                if not self._readers[key]:
                    del self._readers[key]

    async def run(self) -> None:
        await when_served_changes(self._cache, VOLUME_KINDS, self._pods.keys, self._refeed)

    def _is_readable(self) -> bool:
        return all(map(self._cache.served, VOLUME_KINDS))

    def _on_change(self, kind: Kind[Any], old: Object | None, new: Object | None) -> None:
        uids: set[str] = set()
        for each in filter(None, (old, new)):
            meta, owner = each.metadata, each.metadata.controller
            uids |= self._readers.get((kind.name, meta.namespace, meta.name), set())
            if isinstance(each, PersistentVolumeClaim) and owner and owner.kind == PODS.name:
                uids.add(owner.uid)
                self._note_owned(owner.uid, meta.name, is_owned=each is new)
        for uid in uids:
            self._refeed(uid)

    def _note_owned(self, uid: str, claim: str, is_owned: bool) -> None:
        owned = self._ephemeral.setdefault(uid, set())
        if is_owned:
            owned.add(claim)
        else:
            owned.discard(claim)
        if not owned:
            del self._ephemeral[uid]

    def _refeed(self, uid: str) -> None:
        if known := self._pods.get(uid):
            self._feed_again(known[0])
