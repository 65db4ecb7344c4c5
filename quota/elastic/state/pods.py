"""One record per pod, and the only place where a pod is added to its group's totals or taken off."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from quota.elastic.model.charge import Charge
from quota.elastic.model.flavor import NO_FLAVOR, Flavors
from quota.elastic.model.options import Options
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import (
    PodInfo,
    PodState,
    QuotaPod,
    charge_of,
    goes_with,
    is_to_be_placed,
    same_charge,
)
from quota.elastic.model.ties import NO_TIES
from quota.elastic.nodes.table import NodeTable
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.state.affinity_terms import AffinityTerms
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.demand import Demand
from quota.elastic.state.endings import Endings
from quota.elastic.state.flavor_options import FlavorOptions
from quota.elastic.state.gangs import Gangs
from quota.elastic.state.membership import Membership
from quota.elastic.state.moves import RecentMoves
from quota.elastic.state.placeable import Placeable
from quota.elastic.state.pods_by_namespace import PodsByNamespace
from quota.elastic.state.unseen_nodes import UnseenNodes

_PENDING, _BOUND = PodState.PENDING, PodState.BOUND
_NO_CHARGE = Charge({})


class _Batch(NamedTuple):
    """Pods that `take_out` has left in no group, with what the first one had before."""

    first: PodInfo
    replicas: list[PodInfo]
    old_group: str
    was: PodState | None


class PodCache:
    def __init__(
        self,
        tree: QuotaTree,
        membership: Membership,
        nodes: NodeTable,
        options: Options,
        clock: Callable[[], float],
        on_capacity_change: Callable[[Collection[str]], None],
        on_change: Callable[[PodInfo, str, Charge | None, PodState | None, str], None],
    ) -> None:
        self._groups, self._membership, self._nodes = tree.groups, membership, nodes
        self._clock = clock
        self._on_capacity_change, self._on_change = on_capacity_change, on_change
        self.infos: dict[str, PodInfo] = {}
        self.pending: dict[str, PodInfo] = {}
        self.terminating: dict[str, PodInfo] = {}
        """Bound pods that are being deleted."""
        self.moves, self.gangs, self.endings = RecentMoves(), Gangs(), Endings()
        self.dependents: dict[str, dict[str, PodInfo]] = {}
        """The bound pods that a pod owns, or whose devices it pays for, by its UID."""
        self.lost_at = Deadlines()
        """When each terminating pod on a node that is not ready stops counting."""
        self.terms = AffinityTerms(self._in_namespaces)
        self._placeable = Placeable(nodes) if options.in_cluster else None
        self.unseen_nodes = UnseenNodes(nodes, options.gates)
        self.flavor_options = FlavorOptions(nodes, options.in_cluster, self.unseen_nodes)
        self._demand = Demand(options, self.gangs, self.flavor_options, self.unseen_nodes, self._placeable)
        self._by_namespace = PodsByNamespace()

    def add(self, info: PodInfo) -> None:
        if info.pod.placement:
            self._follow_terms(info.pod, None, info.pod.placement)
        self._insert(info)
        self._on_change(info, "", None, None, "")
        if info.ties is not NO_TIES:
            self._follow_ties()

    def remove(self, info: PodInfo) -> None:
        was = info.state if info.is_demand else None
        self._delete(info)
        if info.pod.gang:
            self.gangs.evicted.discard(info.pod.uid)
        self._on_change(info, info.group, info.charge, was, info.pod.node_name)
        if info.ties is not NO_TIES:
            self._follow_ties()
        if info.pod.placement:
            self._follow_terms(info.pod, info.pod.placement, None)

    def update(self, info: PodInfo, pod: QuotaPod, state: PodState, flavor: str | None = None) -> None:
        """`flavor` is the one that a pod is given as it is held."""
        if pod.placement is not info.pod.placement:
            self._follow_terms(pod, info.pod.placement, pod.placement)
        name, charge, was_on, had = info.group, info.charge, info.pod.node_name, info.ties
        was = info.state if info.is_demand else None
        is_edited = pod is not info.pod and not (
            same_charge(pod, info.pod)
            and pod.over_limit == info.pod.over_limit
            and pod.gang == info.pod.gang
            and pod.unknown_devices == info.pod.unknown_devices
        )
        flavors = info.flavors
        if flavors or self.flavor_options.flavors.by_name:
            if info.state is not _PENDING:
                info.note_try(held_on=flavors)
            flavors = self.flavor_options.of(pod, state, info.tries.held_on if flavor is None else (flavor,))
        if is_edited or (
            (info.is_lost or pod.terminates_at is not None) and info.is_lost != self._is_lost(pod)
        ):
            self._delete(info)
            info.pod, info.state, info.charge, info.domain = pod, state, charge_of(pod), None
            info.flavors = flavors
            self._insert(info)
        elif flavors != info.flavors:
            self._refund(info)
            info.pod, info.state, info.flavors = pod, state, flavors
            info.charge = self.charge_with_flavor(info, info.charge)
            self._charge(info)
        else:
            group, was_assigned = self._groups[name], info.state is not _PENDING
            self._unindex(info)
            info.pod, info.state = pod, state
            self._index(info)
            if was_assigned and state is _PENDING:
                group.add_use(info.charge, -1)
            self._demand.settle(info, group)
            if not was_assigned and state is not _PENDING:
                group.add_use(info.charge, 1)
        self._on_change(info, name, charge, was, was_on)
        if had is not NO_TIES or info.ties is not NO_TIES:
            self._follow_ties()

    def refresh(self, info: PodInfo) -> None:
        """Call it after changing what the record says of a back-off or an unknown node, or when `lost_at` is due."""
        self.update(info, info.pod, info.state)

    def recharge(self, info: PodInfo, charge: Charge) -> None:
        """Count a pod for more or less than it requests, until it is edited."""
        old, was = info.charge, info.state if info.is_demand else None
        self._refund(info)
        info.charge = charge
        self._charge(info)
        self._on_change(info, info.group, old, was, info.pod.node_name)
        self._follow_ties()

    def charge_with_flavor(self, info: PodInfo, charge: Charge) -> Charge:
        flavors = self.flavor_options.flavors
        return _NO_CHARGE if info.is_lost else flavors.charged(charge, info.pod.requests, info.flavors)

    def follow_flavors(self, flavors: Flavors) -> None:
        """Call it once the nodes and the groups have the new flavors."""
        options = self.flavor_options
        old = options.flavors
        options.replace(flavors)
        for info in [it for it in self.infos.values() if it.flavors or flavors.divided_part(it.pod.requests)]:
            self.refresh(info)
            if (
                old.named != flavors.named
                and (charge := self.charge_with_flavor(info, info.charge)) != info.charge
            ):
                self.recharge(info, charge)

    def in_namespace(self, namespace: str) -> list[PodInfo]:
        return [info for pods in self._by_namespace.within([namespace]) for info in pods]

    def regroup(self, names: Iterable[str], namespaces: Iterable[str]) -> set[str]:
        """Move the pods that name these groups, or are in these namespaces, to where they now belong.

        Returns the groups that they have gone to.
        """
        misplaced: list[PodInfo] = []
        for pods in self._by_namespace.naming_or_within(names, namespaces):
            first = next(iter(pods))
            place = self._membership.resolve(first.pod.quota, first.pod.namespace)
            misplaced += pods if (first.group, first.membership_refusal) != place else ()
        return self.put_back(self.take_out(misplaced))

    def take_out(self, infos: Iterable[PodInfo]) -> list[_Batch]:
        """Leave the pods in no group until `put_back`. The step cannot pause, so replicas are counted together."""
        batches = []
        for first, *replicas in _alike(infos):
            batches.append(_Batch(first, replicas, first.group, first.state if first.is_demand else None))
            self._count_replicas(first, replicas, -1)
            self._refund(first)
        return batches

    def put_back(self, batches: list[_Batch]) -> set[str]:
        """Returns the groups that they belong to now. `on_change` is told only of the first pod of each batch."""
        for first, replicas, _, _ in batches:
            self._charge(first)
            self._count_replicas(first, replicas, 1)
        for first, _, old_group, was in batches:
            self._on_change(first, old_group, first.charge, was, first.pod.node_name)
            self._follow_ties()
        return {each.first.group for each in batches}

    def recount_demand(self, infos: Iterable[PodInfo]) -> None:
        """Ask again which of these pods are demand, after a max or the nodes changed."""
        for info in infos:
            if info.state is _PENDING:
                was_demand, had_unknown_node = info.is_demand, info.has_unknown_node
                self._demand.settle(info, self._groups[info.group])
                if info.is_demand != was_demand or info.has_unknown_node != had_unknown_node:
                    self._on_change(info, info.group, info.charge, _PENDING if was_demand else None, "")

    def follow_node(self, name: str, checks_changed: bool) -> None:
        """Call it when a node has changed; with `checks_changed`, the resources that nodes are checked for have too."""
        node = self._nodes.nodes.get(name)
        for info in self._nodes.pods_on(name):
            if info.pod.terminates_at is not None or info.flavors not in (
                (),
                (node.flavor if node else NO_FLAVOR,),
            ):
                self.refresh(info)
        for info in self.flavor_options.node_changed(name, checks_changed):
            self.refresh(info)
        if placeable := self._placeable:
            self.recount_demand(
                placeable.all_changed() if checks_changed else placeable.node_changed(name, node)
            )
        self.follow_unseen_nodes()

    def follow_unseen_nodes(self) -> None:
        if self.unseen_nodes.follow_nodes():
            self.recount_demand(list(self.pending.values()))

    def _insert(self, info: PodInfo) -> None:
        pod = info.pod
        self.infos[pod.uid] = info
        if (info.is_lost or pod.terminates_at is not None) and (
            is_lost := self._is_lost(pod)
        ) != info.is_lost:
            info.is_lost, info.charge = is_lost, charge_of(pod)
        if info.is_lost:
            info.charge = _NO_CHARGE
        if self.flavor_options.flavors.by_name:
            info.flavors = self.flavor_options.of(pod, info.state, info.flavors)
            if info.flavors:
                info.charge = self.charge_with_flavor(info, info.charge)
        self._by_namespace.add(info)
        self._charge(info)

    def _delete(self, info: PodInfo) -> None:
        self._refund(info)
        del self.infos[info.pod.uid]
        self._by_namespace.remove(info)

    def _charge(self, info: PodInfo) -> None:
        pod = info.pod
        name, info.membership_refusal = self._membership.of(pod)
        group = self._groups[name]
        info.group = group.name
        group.pods[pod.uid] = info
        self._index(info)
        self._demand.settle(info, group)
        if info.state is not _PENDING:
            group.add_use(info.charge, 1)

    def _refund(self, info: PodInfo) -> None:
        group = self._groups[info.group]
        del group.pods[info.pod.uid]
        self._unindex(info)
        if info.state is not _PENDING:
            group.add_use(info.charge, -1)
        if info.is_demand:
            group.add_demand(info.charge, -1)
            info.is_demand = False

    def _count_replicas(self, first: PodInfo, replicas: list[PodInfo], sign: int) -> None:
        """Add them to the first one's group or, with -1, take them out. They stay on their nodes."""
        if not replicas:
            return
        group, times = self._groups[first.group], sign * len(replicas)
        pods, name, refusal = group.pods, first.group, first.membership_refusal
        if sign > 0:
            for info in replicas:
                info.group, info.membership_refusal, pods[info.pod.uid] = name, refusal, info
            self.moves.forget()
        else:
            for info in replicas:
                del pods[info.pod.uid]
        for info in replicas if first.pod.gang else ():
            self.gangs.count(info, sign)
        for info in replicas if first.pod.lifetime else ():
            if sign > 0:
                self.endings.add(info, self._clock())
            else:
                self.endings.remove(info)
        group.add_demand(first.charge, times)
        group.add_use(first.charge, times)
        group.add_bound(first, times)

    def _index(self, info: PodInfo) -> None:
        """What is kept by group of a bound pod must also be moved by `_count_replicas`, and told apart by `_alike`."""
        pod = info.pod
        info.ties = self.terms.ties(pod)
        if pod.gang:
            self.gangs.count(info, 1)
        if info.state is _PENDING:
            self.pending[pod.uid] = info
            if self.flavor_options.flavors.by_name:
                self.flavor_options.add(info)
            if self._placeable and is_to_be_placed(pod):
                self._placeable.add(info)
        elif info.state is _BOUND:
            if pod.started is not None or info.started is None:
                info.started = self._clock() if pod.started is None else pod.started
            if pod.terminates_at is not None:
                self.terminating[pod.uid] = info
                self.moves.note(pod)
                if not (info.is_lost or self._nodes.is_ready(pod.node_name)):
                    self.lost_at.set(pod.uid, pod.terminates_at)
            self._count_bound(info, 1)
            if self._nodes.add_pod(info):
                self._on_capacity_change(info.footprint)
        if (pod.lifetime or pod.terminates_at is not None) and info.state is not _PENDING:
            self.endings.add(info, self._clock())

    def _unindex(self, info: PodInfo) -> None:
        if (info.pod.lifetime or info.pod.terminates_at is not None) and info.state is not _PENDING:
            self.endings.remove(info)
        if info.pod.gang:
            self.gangs.count(info, -1)
        if info.state is _PENDING:
            del self.pending[info.pod.uid]
            if self.flavor_options.flavors.by_name:
                self.flavor_options.remove(info)
            if self._placeable and is_to_be_placed(info.pod):
                self._placeable.remove(info)
        elif info.state is _BOUND:
            if self.terminating.pop(info.pod.uid, None):
                self.lost_at.times.pop(info.pod.uid, None)
            self.moves.note(info.pod)
            self._count_bound(info, -1)
            if self._nodes.remove_pod(info):
                self._on_capacity_change(info.footprint)

    def _count_bound(self, info: PodInfo, sign: int) -> None:
        pod = info.pod
        self._groups[info.group].add_bound(info, sign)
        if info.ties.gives and self._placeable:
            self._placeable.note_bound(info)
        for uid in goes_with(pod):
            owned = self.dependents.setdefault(uid, {})
            if sign > 0:
                owned[pod.uid] = info
            elif owned.pop(pod.uid) and not owned:
                del self.dependents[uid]

    def _is_lost(self, pod: QuotaPod) -> bool:
        ends = pod.terminates_at
        return ends is not None and ends <= self._clock() and not self._nodes.is_ready(pod.node_name)

    def _follow_terms(self, pod: QuotaPod, old: Placement | None, new: Placement | None) -> None:
        if (old and (old.affinity or old.anti_affinity)) or (new and (new.affinity or new.anti_affinity)):
            for info in self.terms.replace(pod.namespace, old, new):
                self.refresh(info)

    def _in_namespaces(self, names: Iterable[str] | None) -> list[Collection[PodInfo]]:
        return [self.infos.values()] if names is None else self._by_namespace.within(names)

    def _follow_ties(self) -> None:
        if self._placeable:
            self.recount_demand(self._placeable.catch_up())


def _alike(infos: Iterable[PodInfo]) -> list[list[PodInfo]]:
    """Running pods that count for the same in a group are in one list. Each other pod is alone."""
    batches = defaultdict[object, list[PodInfo]](list)
    for info in infos:
        pod = info.pod
        if info.state is _BOUND and pod.terminates_at is None:
            membership = pod.namespace, pod.quota, pod.over_limit, pod.unknown_devices
            kind = pod.priority, pod.evictable, pod.ends_by_itself, pod.gang is None, pod.lifetime is None
            batches[id(info.charge), membership, kind].append(info)
        else:
            batches[pod.uid].append(info)
    return list(batches.values())
