"""A record of the state at about one moment, from which private copies are built, and taken apart again."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from quota.elastic.model.flavor import Flavor, Flavors
from quota.elastic.model.gang import Minimum
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import BUILT_IN, QuotaSpec
from quota.elastic.model.workload import Workload
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.projection import is_expected_to_leave
from quota.elastic.sharing.tree import ancestry
from quota.elastic.specs.change import Change
from quota.elastic.specs.flavors import lack_of_flavor
from quota.elastic.specs.review import doubted_by, review_all
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.gang_clocks import Failure
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.elastic.usage.ledger import Ledger
from quota.resources import ResourceList
from quota.steps import Steps, in_slices, sort_in_steps


class _GangHistory(NamedTuple):
    """What a gang's pods do not tell of it."""

    is_whole: bool
    take_back_at: float
    later_used: Mapping[str, int]
    later_until: float
    has_run: bool
    minimum: Minimum | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Snapshot:
    """It shares the immutable specs, nodes and pods with the state that it was taken of."""

    options: Options
    now: float
    specs: Mapping[str, QuotaSpec]
    spec_errors: Mapping[str, str]
    misread: Mapping[str, str]
    namespaces: Mapping[str, Mapping[str, str]]
    capacity: ResourceList | None
    flavors: tuple[Flavor, ...]
    capacity_off_nodes: Mapping[str, int]
    nodes: list[NodeInfo]
    checked_resources: frozenset[str]
    pods: list[PodInfo]
    leaving: frozenset[str]
    """The UIDs of the pods that will go whatever happens."""
    reservations: Mapping[str, Reservation]
    gangs: Mapping[str, _GangHistory]
    gang_backoffs: Mapping[str, Failure]
    evicted_members: frozenset[str]
    ledger: Ledger
    """The live one. It is copied only where a rule needs it."""

    def after(self, change: Change) -> Steps[Snapshot]:
        """A new group is the youngest, and an edited one keeps its age."""
        specs = {name: spec for name, spec in self.specs.items() if name not in change.deleted}
        for spec in change.specs:
            specs[spec.name] = replace(
                spec, created=specs[spec.name].created if spec.name in specs else self.now
            )
            yield
        errors, misread = (
            {name: text for name, text in each.items() if specs.get(name) is self.specs.get(name)}
            for each in (self.spec_errors, self.misread)
        )
        capacity = self.capacity if change.capacity is None else change.capacity
        flavors = self.flavors if change.flavors is None else change.flavors
        if self.options.in_cluster:
            old, new = Flavors(self.flavors), Flavors(flavors)
            others = {name: it for name, it in errors.items() if it != lack_of_flavor(specs[name], old)}
            judged = (*errors, *(spec.name for spec in change.specs))
            errors = {name: lack for name in judged if (lack := lack_of_flavor(specs[name], new))} | others
        return replace(
            self, specs=specs, spec_errors=errors, misread=misread, capacity=capacity, flavors=flavors
        )

    def restore(self, state: QuotaState, queue: Queue) -> Steps[None]:
        """Fill an empty state. Parents go first, so that no group is placed twice."""
        state.now, specs = self.now, self.specs
        state.set_flavors(self.flavors)
        for name, labels in self.namespaces.items():
            state.put_namespace(name, labels)
            yield
        for spec in (
            yield from sort_in_steps(list(specs.values()), lambda it: len(ancestry(it, specs.get)[0]))
        ):
            state.put_quota(spec, self.spec_errors.get(spec.name, ""))
            yield
        if self.options.in_cluster:
            state.doubts.misread, state.doubts.broken = (
                self.misread,
                doubted_by(state, (yield from review_all(state))),
            )
        if self.capacity is not None:
            state.set_capacity(self.capacity)
        state.set_capacity_off_nodes(self.capacity_off_nodes)
        for node in self.nodes:
            state.put_node(node.name, node)
            yield
        state.require(self.checked_resources, is_required=True)
        state.gangs.evicted.update(self.evicted_members)
        # A pod that the change makes a nominee may await only the victims that no other does.
        late: list[PodInfo] = []
        for infos in in_slices(self.pods, 32):
            for info in map(copy.copy, infos):
                info.is_demand = False
                if info.flavors:
                    # The flavors may have changed, and the pod is charged for its own again as it is added.
                    info.charge = state.flavors.charged(info.charge, info.pod.requests, ())
                    info.flavors = info.flavors if self.flavors else ()
                if self._is_new_nominee(info):
                    late.append(info)
                else:
                    state.pods.add(info)
            yield
        yield from state.over_time.go_on_from(self.ledger)
        yield from self._restore_gangs(state)
        for uid, each in self.reservations.items():
            held = state.pods.infos.get(uid)
            workload = queue.waiting.by_uid.get(uid) or queue.waiting.in_line.get(uid)
            if each.kind is Kind.VACANCY:
                queue.vacancies.keep(replace(each))
            elif held and held.is_assigned and not held.pod.node_name:
                state.reservations.put(replace(each, workload=Workload.of(held)))
            elif (
                workload
                and each.kind is not Kind.HOLD
                and (each.kind.is_nomination or workload.shape == each.workload.shape)
            ):
                state.reservations.put(replace(each, workload=_like(state, workload, each.workload)))
            yield
        if times := [each.since for each in self.reservations.values() if each.kind.is_nomination]:
            # New nominees rank behind these.
            state.reservations.time_of_nomination(max(times))
        for info in late:
            state.pods.add(info)
            yield

    def _is_new_nominee(self, info: PodInfo) -> bool:
        pod = info.pod
        if pod.nominated_node in ("", info.tries.nomination_seen) or info.is_assigned:
            return False
        return not pod.gang or bool((gang := self.gangs.get(pod.gang.key(pod.namespace))) and gang.is_whole)

    def _restore_gangs(self, state: QuotaState) -> Steps[None]:
        """The members' reservations come before the review, since they tell it the minimum and the domain."""
        state.gang_review.clocks.failures.update(self.gang_backoffs)
        for key, was in self.gangs.items():
            if gang := state.gangs.by_key.get(key):
                gang.is_new, gang.take_back_at = False, was.take_back_at
                gang.has_run, gang.minimum = was.has_run, was.minimum
                gang.later_used, gang.later_until = dict(was.later_used), was.later_until
                yield
        for uid, each in self.reservations.items():
            info = state.pods.infos.get(uid)
            if info and info.pod.gang and not info.pod.node_name and (each.gang or info.is_assigned):
                state.reservations.put(replace(each, workload=_like(state, Workload.of(info), each.workload)))
                yield
        yield from state.gang_review.catch_up()

    def release(self) -> Steps[None]:
        """Free the pods bit by bit."""
        while self.pods:
            del self.pods[-1024:]
            yield


def _like(state: QuotaState, workload: Workload, original: Workload) -> Workload:
    """With the flavors that the original's reservation has, if it still can have them."""
    possible = list(choices(state, workload))
    return next((each for each in possible if each.charge == original.charge), possible[0])


def take_snapshot(state: QuotaState, evicted: Collection[str]) -> Steps[Snapshot]:
    """Which pods there are is read at once. Each is then read as it is when its turn comes."""
    yield from state.gang_review.catch_up()
    groups = [group for group in state.tree if group.name not in BUILT_IN]
    nodes, infos, leaving = state.nodes, list(state.pods.infos.values()), set(evicted)
    snapshot = Snapshot(
        options=state.options,
        now=state.now,
        specs={group.name: group.spec for group in groups},
        spec_errors={group.name: group.spec_error for group in groups if group.spec_error},
        misread=state.doubts.misread,
        namespaces=dict(state.membership.namespaces.labels),
        capacity=state.stated_capacity,
        flavors=tuple(state.flavors.by_name.values()),
        capacity_off_nodes=state.capacity_off_nodes,
        nodes=sorted(nodes.nodes.values(), key=lambda node: nodes.number(node.name) or 0),
        checked_resources=nodes.capacity.checked,
        pods=[],
        leaving=frozenset(),
        reservations=dict(state.reservations.by_uid),
        gangs={
            key: _GangHistory(
                each.is_whole,
                each.take_back_at,
                each.later_used,
                each.later_until,
                each.has_run,
                each.minimum,
            )
            for key, each in state.gangs.by_key.items()
        },
        gang_backoffs=dict(state.gang_review.clocks.failures),
        evicted_members=frozenset(state.gangs.evicted),
        ledger=state.over_time.ledger,
    )
    for some in in_slices(infos):
        yield
        snapshot.pods.extend(map(copy.copy, some))
        leaving.update(info.pod.uid for info in some if is_expected_to_leave(state, info.pod))
    return replace(snapshot, leaving=frozenset(leaving))


def dismantle(state: QuotaState, queue: Queue) -> Steps[None]:
    """Free a copy bit by bit, and break its cycles. Left to the collector, it would all go in one long pause."""
    infos = list(state.pods.infos.values())
    while infos:
        state.pods.remove(infos.pop())
        if not len(infos) % 32:
            yield
    for group in [*state.tree, *state.tree.roots.values()]:
        while group.accounts:
            _, account = group.accounts.popitem()
            account.parent, account.path = None, ()
            del account.root
            if hasattr(account, "calculator"):
                del account.calculator
        yield
    # These call back into each other.
    for part in (
        queue,
        state.nodes,
        state.pods,
        state.reservations,
        state.gang_review,
        state.over_time,
        state.tree,
        state,
    ):
        vars(part).clear()
