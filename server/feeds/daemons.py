"""Whether the DaemonSet that a pod names exists. Reclaim spares its pods, so a tenant might make one up."""

from __future__ import annotations

from collections.abc import Callable

from quota.elastic.engine import readers
from quota.objects import Object, Pod
from quota.objects.kinds import DAEMON_SETS
from server.cluster.cache import ClusterCache
from server.feeds.served import when_served_changes


class DaemonFeed:
    """While DaemonSets cannot be read, each pod is taken at its word."""

    def __init__(self, cache: ClusterCache, feed_again: Callable[[Pod], None]) -> None:
        self._cache, self._feed_again = cache, feed_again
        self._pods: dict[str, dict[str, Pod]] = {}
        """By the UID of the DaemonSet that they name, then by their own."""
        cache.subscribe(DAEMON_SETS, self._on_daemon_set)

    def is_made_up(self, pod: Pod) -> bool:
        meta, cache = pod.metadata, self._cache
        if (owner := readers.daemon_set_of(meta)) is None:
            return False
        self._pods.setdefault(owner.uid, {})[meta.uid] = pod
        if not cache.served(DAEMON_SETS):
            return False
        found = cache.store(DAEMON_SETS).get(meta.namespace, owner.name)
        return found is None or found.metadata.uid != owner.uid

    def forget(self, pod: Pod) -> None:
        if self._pods and (owner := readers.daemon_set_of(pod.metadata)) and owner.uid in self._pods:
            self._pods[owner.uid].pop(pod.metadata.uid, None)
            if not self._pods[owner.uid]:
                del self._pods[owner.uid]

    async def run(self) -> None:
        await when_served_changes(
            self._cache,
            [DAEMON_SETS],
            lambda: [(owner, uid) for owner, pods in self._pods.items() for uid in pods],
            self._refeed,
        )

    def _on_daemon_set(self, old: Object | None, new: Object | None) -> None:
        if (daemon_set := old or new) and not (old and new):
            for uid in list(self._pods.get(daemon_set.metadata.uid, ())):
                self._refeed((daemon_set.metadata.uid, uid))

    def _refeed(self, uids: tuple[str, str]) -> None:
        if pod := self._pods.get(uids[0], {}).get(uids[1]):
            self._feed_again(pod)
