"""A record of the truth at about one moment, and private engines that are built from it and taken apart again."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from quota.elastic.manager import GroupQuotaManager, books_of
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import BUILT_IN, QuotaSpec
from quota.elastic.nodes.table import NodeInfo
from quota.elastic.reclaim.projection import STUCK_AFTER
from quota.elastic.sharing.tree import ancestry
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservations import Nomination
from quota.resources import ResourceList
from quota.steps import Steps, in_slices, sort_in_steps


@dataclass(frozen=True, kw_only=True, slots=True)
class Snapshot:
    """It shares the immutable specs, nodes and pods with the books that it was taken of."""

    options: Options
    specs: Mapping[str, QuotaSpec]
    spec_errors: Mapping[str, str]
    capacity: ResourceList | None
    nodes: list[NodeInfo]
    pods: list[PodInfo]
    leaving: frozenset[str]
    """The UIDs of the pods that will go whatever happens."""
    nominees: Mapping[str, str]
    """By UID, the node whose room is kept."""

    def release(self) -> Steps[None]:
        """Free the pods bit by bit."""
        while self.pods:
            del self.pods[-1024:]
            yield


def take_snapshot(books: QuotaState, evicted: Collection[str], now: float) -> Steps[Snapshot]:
    """Which pods there are is read at once. Each is then read as it is when its turn comes."""
    groups = [group for group in books.tree if group.name not in BUILT_IN]
    infos, leaving = list(books.pods.infos.values()), set(evicted)
    specs = {group.name: group.spec for group in groups}
    spec_errors = {group.name: group.spec_error for group in groups if group.spec_error}
    capacity, nodes = books.stated_capacity, list(books.nodes.nodes.values())
    nominees = {uid: each.node for uid, each in books.nominations.by_uid.items()}
    pods: list[PodInfo] = []
    for some in in_slices(infos):
        yield
        pods += [PodInfo(info.pod, info.state, info.applied) for info in some]
        leaving.update(
            info.pod.uid for info in some if now - STUCK_AFTER < (info.pod.terminates_at or -math.inf)
        )
    return Snapshot(
        options=books.options,
        specs=specs,
        spec_errors=spec_errors,
        capacity=capacity,
        nodes=nodes,
        pods=pods,
        leaving=frozenset(leaving),
        nominees=nominees,
    )


def add_groups(manager: GroupQuotaManager, snapshot: Snapshot) -> Steps[None]:
    """Parents first, so that no group is placed twice."""
    books, specs = books_of(manager), snapshot.specs
    for spec in (yield from sort_in_steps(list(specs.values()), lambda it: len(ancestry(it, specs.get)[0]))):
        books.put_quota(spec, snapshot.spec_errors.get(spec.name, ""))
        yield


def add_nodes_and_pods(manager: GroupQuotaManager, snapshot: Snapshot) -> Steps[None]:
    books = books_of(manager)
    if snapshot.capacity is not None:
        books.set_capacity(snapshot.capacity)
    for node in snapshot.nodes:
        books.put_node(node.name, node)
        yield
    for infos in in_slices(snapshot.pods, 64):
        for info in infos:
            books.pods.add(PodInfo(info.pod, info.state, info.applied))
        yield
    for uid, name in snapshot.nominees.items():
        if (nominee := books.pods.pending.get(uid)) and nominee.is_demand:
            books.nominations.add(Nomination(nominee, name, (), math.inf))
        yield


def dismantle(manager: GroupQuotaManager) -> Steps[None]:
    """Free an engine bit by bit, and break its cycles. Left to the collector, it would all go in one long pause."""
    books = books_of(manager)
    infos = list(books.pods.infos.values())
    while infos:
        books.pods.remove(infos.pop())
        if not len(infos) % 64:
            yield
    for group in [*books.tree, *books.tree.roots.values()]:
        while group.accounts:
            _, account = group.accounts.popitem()
            account.parent, account.path = None, ()
            del account.root
            if hasattr(account, "calculator"):
                del account.calculator
        yield
    # The pod cache calls back into the books.
    vars(books.pods).clear()
