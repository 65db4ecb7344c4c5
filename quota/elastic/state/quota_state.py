"""The state of the engine, whole: what the manager edits, and what the queue, reclaim and reports read."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Protocol

from msgspec.structs import replace

from quota.elastic.model.charge import Amounts, Charge
from quota.elastic.model.flavor import Flavor, Flavors
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.options import Options, schedules
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod, charge_of
from quota.elastic.model.spec import DEFAULT, QuotaSpec, resources_named
from quota.elastic.model.workload import GangWorkload, LeastRequest, Request, Workload
from quota.elastic.nodes.room import Room
from quota.elastic.nodes.table import NodeTable
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.state.doubts import Doubts
from quota.elastic.state.gang_review import GangReview
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.membership import Membership
from quota.elastic.state.namespaces import as_stored
from quota.elastic.state.over_time import OverTime
from quota.elastic.state.pods import PodCache
from quota.elastic.state.pools import follow_capacity
from quota.elastic.state.reservations import Reservations
from quota.resources import ResourceList

_PENDING = PodState.PENDING


class Observer(Protocol):
    """The queue, which must know what each change can affect."""

    def pod_changed(
        self, info: PodInfo, old_group: str, old: Charge | None, was: PodState | None, was_on: str
    ) -> None:
        """The pod came, went or changed. The other arguments are its earlier group, charge, state and node.

        `was` is None if the pod was no demand. The observer must call `Reservations.follow_pod` itself, so that it can
        first look at the reservations as they were.
        """

    def node_changed(self, name: str) -> None: ...

    def groups_changed(self, names: Collection[str]) -> None:
        """These groups' specs or totals have changed. With no names, only the capacity has."""


class QuotaState:
    """Specs, capacity and pods are the truth; every total follows from them, whatever their order.

    Nothing here validates: a cluster's objects exist whether they are valid or not.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.now = 0.0
        """The one clock, as the caller last gave it."""
        self.evicts = False
        """Whether reclaim's plans are carried out."""
        self.tree = QuotaTree(options)
        self.groups, self.flavors = self.tree.groups, self.tree.flavors
        self.membership = Membership(self.tree, options)
        self._had_selectors = False
        self.nodes = NodeTable(capacity_follows_use=schedules(options))
        self.room = Room(self.nodes)
        self.pods = PodCache(
            self.tree,
            self.membership,
            self.nodes,
            options,
            lambda: self.now,
            self._follow_capacity,
            self._follow_pod,
        )
        self.reservations = Reservations(self.tree, self.nodes, self.pods, options.hold_time)
        self.gangs = self.pods.gangs
        self.gang_review = GangReview(self)
        self.doubts = Doubts()
        self.warnings: dict[str, str] = {}
        """By group: the first thing that is wrong with its object."""
        self.stated_capacity: ResourceList | None = None
        """None while the capacity follows the nodes."""
        self.capacity_off_nodes: Amounts = {}
        self.version = 0
        """Goes up with every change to a spec, the capacity, a node or a pod."""
        self.spec_version = 0
        self.observer: Observer | None = None
        self.hidden_edits = False
        """Whether a `Trial` has made edits that the observer has not been told of."""
        self.memo: dict[object, object] = {}
        """For what is dear to work out from the totals. Each change of a total empties it."""
        self.over_time = OverTime(self)
        self._unmetered, self._spending = self.over_time.meter.stale, self.over_time.spending

    @property
    def knows_nodes(self) -> bool:
        """Without nodes there is one pool, and any room in it will do."""
        return self.options.in_cluster or bool(self.nodes.nodes)

    def needs_room(self, request: Request) -> bool:
        """Whether it can start only on a known node that has room. Otherwise any room in the pool will do."""
        if not self.options.gates:
            return self.knows_nodes
        if isinstance(request, LeastRequest):
            return not request.has_unknown_node
        if isinstance(request, GangWorkload):
            return all(self.needs_room(alike[0]) for alike in request.kinds)
        return not (
            isinstance(request, Workload)
            and request.shape.has_unknown_node
            and self.pods.unseen_nodes.may_take(request.pod, request.flavors or request.info.flavors)
        )

    def put_quota(self, spec: QuotaSpec, spec_error: str = "") -> None:
        """Add or replace a group. With a `spec_error` it stands apart, and its pods wait for that reason."""
        old = self.tree.spec(spec.name)
        self._follow_names(old, spec)
        moved = self.tree.put(spec, spec_error)
        self._follow_capacity()
        self._regroup(moved, self.membership.update(old, spec, bool(spec_error)))
        if (
            self.options.in_cluster
            and old
            and (old.max != spec.max or len(moved) > 1 or old.parent != spec.parent)
        ):
            for group in moved:
                self.pods.recount_demand(group.pods.values())

    def remove_quota(self, name: str) -> None:
        group = self.groups[name]
        its_pods = self.pods.take_out(group.pods.values())
        namespaces = self.membership.update(group.spec, None)
        orphans = self.tree.remove(name)
        self.reservations.follow_groups(self.pods.put_back(its_pods))
        self._follow_capacity()
        self._regroup([group, *orphans], namespaces)
        self._follow_names(group.spec, None)
        self.over_time.meter.note_removed(name)

    def set_flavors(self, given: Iterable[Flavor], coming: QuotaSpec | None = None) -> None:
        """Replace them all. Running pods are charged for whatever flavor their nodes have then."""
        specs = [*(it.spec for it in self.tree if not coming or it.name != coming.name), coming]
        flavors = Flavors(given, [*chain(*map(_flavored_names, specs)), *(self.stated_capacity or ())])
        if flavors.is_the_same_as(self.flavors):
            return
        self.flavors = flavors
        self.pods.unseen_nodes.follow(flavors, self.stated_capacity)
        moved = self.tree.set_flavors(flavors)
        changed = [it for it in self.nodes.nodes.values() if it.flavor != flavors.of_node(it.labels)]
        for node in changed:
            self.nodes.put(node.name, replace(node, flavor=flavors.of_node(node.labels)))
        self._follow_capacity()
        self.reservations.follow_groups([group.name for group in moved])
        self.pods.follow_flavors(flavors)
        self._regroup(moved, set())
        for node in changed:
            self.reservations.follow_node(node.name)
        self._note_node("", checks_changed=True)

    def put_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        """Give a namespace its labels or, with None, forget it."""
        self.membership.put_namespace(name, None if labels is None else as_stored(name, labels))
        if self.membership.namespaces.selectors:
            self.reservations.follow_groups(self.pods.regroup((), [name]))
            self.version += 1

    def forget_former_homes(self, namespaces: list[str]) -> None:
        for namespace in namespaces:
            del self.membership.former_homes[namespace]
        self._regroup([], set(namespaces))

    def set_capacity(self, total: ResourceList) -> None:
        self.stated_capacity = total
        self.pods.unseen_nodes.follow(self.flavors, total)
        if self.flavors.by_name:
            self.set_flavors(self.flavors.by_name.values())
        self.pods.follow_unseen_nodes()
        self._follow_capacity()
        self.note_groups(())

    def set_capacity_off_nodes(self, amounts: Amounts) -> None:
        if amounts != self.capacity_off_nodes:
            self.capacity_off_nodes = amounts
            self._follow_capacity()
            self.note_groups(())

    def put_node(self, name: str, node: NodeInfo | None) -> None:
        """Add, replace or, with None, drop a node."""
        nodes, old = self.nodes, self.nodes.nodes.get(name)
        if node and node.flavor != (flavor := self.flavors.of_node(node.labels)):
            node = replace(node, flavor=flavor)
        if old == node:
            return
        checked = nodes.capacity.checked
        nodes.put(name, node)
        self._note_node(name, checks_changed=checked != nodes.capacity.checked)

    def require(self, resources: Iterable[str], is_required: bool) -> None:
        """The scheduler has shown that it wants a node to have these resources, or that it does not."""
        if self.nodes.require(resources, is_required):
            self._note_node("", checks_changed=True)

    def drop_lost_pods(self) -> None:
        for uid in self.pods.lost_at.take_due(self.now):
            self.pods.refresh(self.pods.infos[uid])

    def bind(self, info: PodInfo, node: str, flavor: str | None = None) -> None:
        """`flavor` counts only if the node is not known."""
        info.applied = replace(info.pod, node_name=node)
        self.pods.update(info, info.applied, PodState.BOUND, flavor)

    def record_for(self, pod: QuotaPod) -> PodInfo:
        """The record that the pod would have if it were waiting. It is not added."""
        group, refusal = self.membership.of(pod)
        info = PodInfo(
            pod, PodState.PENDING, None, charge_of(pod), group, refusal, ties=self.pods.terms.ties(pod)
        )
        if self.flavors.by_name and (flavors := self.pods.flavor_options.of(pod, PodState.PENDING)):
            info.flavors, info.charge = flavors, self.flavors.charged(info.charge, pod.requests, flavors)
        return info

    def workload_of_gang(self, gang: GangInfo) -> GangWorkload | None:
        own = self.reservations.by_uid.get(gang.workload.pod.uid) if gang.workload else None
        return (
            gang.workload.as_nominee() if gang.workload and own and own.kind.is_nomination else gang.workload
        )

    def workload_for(self, info: PodInfo) -> Workload:
        """What a waiting pod starts with: its gang's minimum, or else just itself."""
        gang = self.gangs.of(info.pod)
        return (gang and self.workload_of_gang(gang)) or Workload.of(info, self.now)

    def is_waiting(self, info: PodInfo) -> bool:
        """Whether the pod is still known, pending and demand."""
        return info.is_demand and self.pods.pending.get(info.pod.uid) is info

    def capacity_leaving_with(self, info: PodInfo) -> Amounts:
        """By how much the capacity shrinks when this bound pod leaves, because its node does not offer that."""
        if self.stated_capacity is not None:
            return {}
        capacity = self.nodes.capacity
        return capacity.leaving_with(info.pod.node_name, capacity.checked_part(info.charge.amounts))

    def note_groups(self, names: Collection[str]) -> None:
        """Tell of a change to these groups' specs or totals; with none, to the capacity."""
        self.version += 1
        self.memo.clear()
        self._unmetered.update(names)
        if self.observer:
            self.observer.groups_changed(names)

    def _regroup(self, groups: list[QuotaInfo], namespaces: set[str]) -> None:
        names = [group.name for group in groups]
        for group in groups:
            namespaces.update(self.membership.claimed_by(group.spec))
        destinations = self.pods.regroup(names, namespaces)
        if self._had_selectors != bool(self.membership.namespaces.selectors):
            # The pods of namespaces that have not been seen begin to wait, or cease to.
            self._had_selectors = not self._had_selectors
            destinations |= self.pods.regroup(["", DEFAULT], ())
        self.reservations.follow_groups([*names, *destinations])
        self._spending.follow_specs(groups)
        self.spec_version += 1
        self.note_groups(names)

    def _note_node(self, name: str, checks_changed: bool) -> None:
        self.pods.follow_node(name, checks_changed)
        self.reservations.follow_node(name)
        self._follow_capacity()
        self.note_groups(())
        if self.observer:
            self.observer.node_changed(name)

    def _follow_capacity(self, only: Collection[str] | None = None) -> None:
        follow_capacity(self, only)

    def _follow_names(self, old: QuotaSpec | None, new: QuotaSpec | None) -> None:
        """A resource such as cpu is counted by flavor while a quota names it with one."""
        if not self.flavors.by_name:
            return
        names, known = _flavored_names(new), self.flavors
        if _flavored_names(old) - names or not all(known.divides(known.plain(each)) for each in names):
            self.set_flavors(self.flavors.by_name.values(), new)

    def _follow_pod(
        self, info: PodInfo, old_group: str, old: Charge | None, was: PodState | None, was_on: str
    ) -> None:
        self.version += 1
        reservations = self.reservations
        if info.state is not _PENDING or (was is not None and was is not _PENDING):
            self._unmetered.add(info.group)
            if old_group and old_group is not info.group:
                self._unmetered.add(old_group)
        if was is PodState.HELD and (info.state is not was or not info.is_demand):
            reservations.holds.times.pop(info.pod.uid, None)
        if self._spending.spent and self._spending.follow_pod(info.group, old_group):
            self.note_groups(())
        if self.memo:
            self.memo.clear()
        if self.observer:
            self.observer.pod_changed(info, old_group, old, was, was_on)
        # Last, since a reservation names its accounts. A `Trial` closes the ones that it has opened itself.
        has_left = not info.is_demand or old is not info.charge or old_group != info.group
        if was and old and has_left and not self.hidden_edits and (group := self.groups.get(old_group)):
            group.close_accounts(old.amounts)


def _flavored_names(spec: QuotaSpec | None) -> set[str]:
    """The spec's names such as `cpu@h100`. Extended resources are left out, being always counted by flavor."""
    return {name for name in resources_named(spec) if "@" in name and "/" not in name} if spec else set()
