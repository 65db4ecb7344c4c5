"""From the engine's pods back to their objects and workloads, in the cluster cache or in the server's files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from quota.elastic import QuotaPod
from quota.elastic.engine import findings
from quota.objects import Object, Pod
from quota.objects.kinds import PODS
from quota.objects.meta import OwnerReference
from quota.steps import Steps, in_slices
from server.cluster.cache import ClusterCache


class PodObjects(Protocol):
    def pod(self, namespace: str, name: str) -> Pod | None: ...

    def owners(self, obj: Object) -> list[OwnerReference]: ...


class _InCluster:
    def __init__(self, cluster: ClusterCache) -> None:
        self._cache = cluster

    def pod(self, namespace: str, name: str) -> Pod | None:
        return self._cache.store(PODS).get(namespace, name) if self._cache.served(PODS) else None

    def owners(self, obj: Object) -> list[OwnerReference]:
        return self._cache.owners(obj)


class _InFiles:
    """Files are written without UIDs, so an owner is found by kind and name."""

    def __init__(self) -> None:
        self.by_name: dict[tuple[str, str, str], Object] = {}

    def pod(self, namespace: str, name: str) -> Pod | None:
        found = self.by_name.get((PODS.name, namespace, name))
        return found if isinstance(found, Pod) else None

    def owners(self, obj: Object) -> list[OwnerReference]:
        chain: list[OwnerReference] = []
        record: Object | None = obj
        while record and (owner := record.metadata.controller) and owner not in chain:
            chain.append(owner)
            record = self.by_name.get((owner.kind, obj.metadata.namespace, owner.name))
        return chain


def pod_objects(cluster: ClusterCache | None, in_files: Sequence[Object]) -> Steps[PodObjects]:
    if cluster:
        return _InCluster(cluster)
    files = _InFiles()
    for objects in in_slices(in_files):
        files.by_name |= {(each.kind, each.metadata.namespace, each.metadata.name): each for each in objects}
        yield
    return files


def owner_of(objects: PodObjects, pod: QuotaPod) -> findings.Owner:
    record = objects.pod(pod.namespace, pod.name)
    owner = next(reversed(objects.owners(record)), None) if record else None
    # A static pod's owner is its node, which is no workload.
    if owner is None or owner.kind == "Node":
        return findings.Owner(PODS.name, pod.key)
    return findings.Owner(owner.kind, f"{pod.namespace}/{owner.name}")
