"""One record per pod, and the only place where a pod is put on the books or taken off."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.nodes.table import NodeTable
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.state.membership import Membership
from quota.elastic.state.moves import RecentMoves
from quota.resources import ResourceList

_PENDING, _BOUND = PodState.PENDING, PodState.BOUND


def same_charge(one: QuotaPod, other: QuotaPod) -> bool:
    """Whether two versions of a pod count for the same, in the same group."""
    return (
        (one.requests is other.requests or one.requests == other.requests)
        and one.quota == other.quota
        and one.namespace == other.namespace
        and one.non_preemptible == other.non_preemptible
    )


class PodCache:
    def __init__(
        self,
        tree: QuotaTree,
        membership: Membership,
        nodes: NodeTable,
        options: Options,
        on_capacity_change: Callable[[], None],
    ) -> None:
        self._groups, self._membership, self._nodes, self._options = tree.groups, membership, nodes, options
        self._on_capacity_change = on_capacity_change
        self.infos: dict[str, PodInfo] = {}
        self.pending: dict[str, PodInfo] = {}
        self.terminating: dict[str, PodInfo] = {}
        """Bound pods that are being deleted."""
        self.moves = RecentMoves()
        self._oversized: dict[ResourceList, dict[str, PodInfo]] = {}
        """The pending pods that are larger than every node, by what they ask for."""
        self._by_namespace: dict[str, dict[str, dict[str, PodInfo]]] = {}
        """Then by the group that they name. Pods that agree on both are always in one group."""
        self._namespaces_naming: dict[str, set[str]] = {}

    def add(self, info: PodInfo) -> None:
        pod = info.pod
        self.infos[pod.uid] = info
        try:
            self._by_namespace[pod.namespace][pod.quota][pod.uid] = info
        except KeyError:
            self._by_namespace.setdefault(pod.namespace, {})[pod.quota] = {pod.uid: info}
            self._namespaces_naming.setdefault(pod.quota, set()).add(pod.namespace)
        self._charge(info)

    def remove(self, info: PodInfo) -> None:
        pod = info.pod
        self._refund(info)
        del self.infos[pod.uid]
        by_label = self._by_namespace[pod.namespace]
        del by_label[pod.quota][pod.uid]
        if not by_label[pod.quota]:
            del by_label[pod.quota]
            self._namespaces_naming[pod.quota].remove(pod.namespace)
            if not by_label:
                del self._by_namespace[pod.namespace]
            if not self._namespaces_naming[pod.quota]:
                del self._namespaces_naming[pod.quota]

    def update(self, info: PodInfo, pod: QuotaPod, state: PodState) -> None:
        if pod is not info.pod and not same_charge(pod, info.pod):
            self.remove(info)
            info.pod, info.state = pod, state
            self.add(info)
            return
        group, was_assigned = self._groups[info.group], info.state is not _PENDING
        self._unindex(info)
        info.pod, info.state = pod, state
        self._index(info)
        if was_assigned and state is _PENDING:
            group.add_use(pod, -1)
        self._settle_demand(info, group)
        if not was_assigned and state is not _PENDING:
            group.add_use(pod, 1)

    def in_namespace(self, namespace: str) -> list[PodInfo]:
        return [info for pods in self._by_namespace.get(namespace, {}).values() for info in pods.values()]

    def regroup(self, names: Iterable[str], namespaces: Iterable[str]) -> None:
        """Move the pods that name these groups, or are in these namespaces, to where they now belong."""
        cells = {(name, namespace) for name in names for namespace in self._namespaces_naming.get(name, ())}
        cells |= {
            (name, namespace) for namespace in namespaces for name in self._by_namespace.get(namespace, ())
        }
        for name, namespace in cells:
            pods = self._by_namespace[namespace][name].values()
            first = next(iter(pods))
            if (first.group, first.membership_refusal) != self._membership.resolve(name, namespace):
                for info in pods:
                    self._refund(info)
                    self._charge(info)

    def recount_demand(self, infos: Iterable[PodInfo]) -> None:
        """Ask again which of these pods are demand, after a max or the nodes changed."""
        for info in infos:
            if info.state is _PENDING:
                self._settle_demand(info, self._groups[info.group])

    def recount_oversized(self) -> None:
        """The same, for just the pods that a larger node can turn into demand."""
        for requests in [each for each in self._oversized if self._nodes.any_large_enough(each)]:
            self.recount_demand(self._oversized.pop(requests).values())

    def take_out(self, group: QuotaInfo) -> list[PodInfo]:
        """Take a group's pods off the books, for `add` to put them back elsewhere."""
        infos = list(group.pods.values())
        for info in infos:
            self.remove(info)
        return infos

    def _charge(self, info: PodInfo) -> None:
        pod = info.pod
        name, info.membership_refusal = self._membership.resolve(pod.quota, pod.namespace)
        group = self._groups[name]
        info.group = group.name
        group.pods[pod.uid] = info
        self._index(info)
        self._settle_demand(info, group)
        if info.state is not _PENDING:
            group.add_use(pod, 1)

    def _refund(self, info: PodInfo) -> None:
        group = self._groups[info.group]
        del group.pods[info.pod.uid]
        self._unindex(info)
        if info.state is not _PENDING:
            group.add_use(info.pod, -1)
        if info.is_demand:
            group.add_demand(info.pod, -1)
            info.is_demand = False

    def _index(self, info: PodInfo) -> None:
        if info.state is _PENDING:
            self.pending[info.pod.uid] = info
        elif info.state is _BOUND:
            if info.pod.terminates_at is not None:
                self.terminating[info.pod.uid] = info
                self.moves.note(info.pod)
            if self._nodes.add_pod(info):
                self._on_capacity_change()

    def _unindex(self, info: PodInfo) -> None:
        if info.state is _PENDING:
            del self.pending[info.pod.uid]
            if self._oversized and (alike := self._oversized.get(info.pod.requests)):
                alike.pop(info.pod.uid, None)
                if not alike:
                    del self._oversized[info.pod.requests]
        elif info.state is _BOUND:
            self.terminating.pop(info.pod.uid, None)
            self.moves.note(info.pod)
            if self._nodes.remove_pod(info):
                self._on_capacity_change()

    def _settle_demand(self, info: PodInfo, group: QuotaInfo) -> None:
        pod = info.pod
        is_demand = info.state is not _PENDING or (
            info.membership_refusal is None
            and pod.schedulable
            and pod.terminates_at is None
            and not (self._options.in_cluster and self._hopeless(info, group))
        )
        if is_demand != info.is_demand:
            info.is_demand = is_demand
            group.add_demand(pod, 1 if is_demand else -1)

    def _hopeless(self, info: PodInfo, group: QuotaInfo) -> bool:
        pod = info.pod
        if not self._nodes.any_large_enough(pod.requests):
            self._oversized.setdefault(pod.requests, {})[pod.uid] = info
            return True
        return any(
            amount > level.max for account, amount in group.charges(pod) for level in account.lineage()
        )
