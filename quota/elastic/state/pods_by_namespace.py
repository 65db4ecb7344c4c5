"""The pods by their namespace and the group that they name. Pods that agree on both are always in one group."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from quota.elastic.model.pod import PodInfo
from quota.elastic.state.set_index import SetIndex


class PodsByNamespace:
    def __init__(self) -> None:
        self._pods: dict[str, dict[str, dict[str, PodInfo]]] = {}
        """By namespace, then by the group that they name, then by UID."""
        self._namespaces_naming = SetIndex[str, str]()

    def add(self, info: PodInfo) -> None:
        pod = info.pod
        try:
            self._pods[pod.namespace][pod.quota][pod.uid] = info
        except KeyError:
            self._pods.setdefault(pod.namespace, {})[pod.quota] = {pod.uid: info}
            self._namespaces_naming.add(pod.quota, pod.namespace)

    def remove(self, info: PodInfo) -> None:
        pod = info.pod
        by_name = self._pods[pod.namespace]
        del by_name[pod.quota][pod.uid]
        if not by_name[pod.quota]:
            del by_name[pod.quota]
            self._namespaces_naming.remove(pod.quota, pod.namespace)
            if not by_name:
                del self._pods[pod.namespace]

    def within(self, namespaces: Iterable[str]) -> list[Collection[PodInfo]]:
        """The pods of these namespaces, in parts that are not empty."""
        return [
            pods.values() for each in dict.fromkeys(namespaces) for pods in self._pods.get(each, {}).values()
        ]

    def naming_or_within(self, names: Iterable[str], namespaces: Iterable[str]) -> list[Collection[PodInfo]]:
        """The pods that name one of these groups or are in one of these namespaces, in the same parts."""
        keys = {(name, namespace) for name in names for namespace in self._namespaces_naming.get(name, ())}
        keys |= {(name, namespace) for namespace in namespaces for name in self._pods.get(namespace, ())}
        return [self._pods[namespace][name].values() for name, namespace in sorted(keys)]
