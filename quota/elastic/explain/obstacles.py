"""What stands between a waiting pod and the nodes: why none accepts it, or who is on them and why each stays."""

from __future__ import annotations

from collections import Counter
from itertools import chain, islice

from msgspec.structs import replace

from quota.elastic.admission.gang_needs import GangNeeds
from quota.elastic.explain.findings import MOST_NAMED, Blocker, Obstacle, Owner, Rejection, Unsuited
from quota.elastic.explain.holders import OwnerOf
from quota.elastic.explain.reserved import as_reserved
from quota.elastic.model.placement import ANYWHERE_UNTAINTED, Placement
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.packing import EVERY_NODE
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.plan import Protection
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.selection import Selection
from quota.elastic.reclaim.terminating import resource_of
from quota.elastic.reclaim.victim_rights import Cover
from quota.elastic.sharing.account import Account
from quota.elastic.state.quota_state import QuotaState
from quota.objects.kinds import DAEMON_SETS, NODES
from quota.objects.pod import Toleration
from quota.steps import Steps

_NODES_TRIED = 32
_EVERY_TAINT = (Toleration(operator="Exists"),)


def unsuited_nodes(state: QuotaState, info: PodInfo) -> tuple[Unsuited, ...]:
    """Each node that does not accept the pod, under the first thing that rules it out."""
    nodes, placement = state.nodes, info.pod.placement or ANYWHERE_UNTAINTED
    by_labels = Placement(
        node_selector=placement.node_selector, required=placement.required, tolerations=_EVERY_TAINT
    )
    with_volumes = replace(by_labels, volume_nodes=placement.volume_nodes)
    tests: dict[Rejection, NodeSet] = {
        Rejection.SELECTOR: nodes.selected_by(by_labels) & nodes.of_flavor(info.pod.flavor or None),
        Rejection.VOLUME: nodes.selected_by(with_volumes),
        Rejection.SIZE: nodes.suiting(info.pod.requests, with_volumes),
        Rejection.NOT_READY: nodes.ready,
        Rejection.OUT_OF_SERVICE: nodes.in_service,
        Rejection.TAINT: nodes.selected_by(Placement(tolerations=placement.tolerations)),
    }
    left, found = nodes.ready | nodes.not_ready, []
    for rejection, passing in tests.items():
        if failing := left & ~passing:
            found.append(
                Unsuited(rejection, failing.bit_count(), tuple(islice(nodes.names(failing), MOST_NAMED)))
            )
        left &= passing
    return tuple(found)


def obstacles(
    reclaimer: Reclaimer,
    workload: Workload,
    needs: GangNeeds | None,
    budgets: DisruptionBudgets,
    owner_of: OwnerOf,
    among: NodeSet,
) -> Steps[tuple[Obstacle, ...]]:
    """For the few nodes that evictions would bring nearest to having room; of a gang, for its first member."""
    state = reclaimer.state
    nodes, planner = state.nodes, reclaimer.planner(budgets)
    usable = (
        among
        & nodes.usable_by(workload)
        & (nodes.having(*needs.domain) if needs and needs.domain else EVERY_NODE)
    )
    roomy = state.room.nodes_for(workload.footprint, usable)
    if needs and needs.pods_with_room != needs.pods:
        usable, roomy = usable & ~roomy, 0
    found: list[tuple[float, str, Obstacle]] = []
    tried, with_own = roomy or usable, 0
    for info in _running(workload):
        with_own |= nodes.only(info.pod.node_name)
    names = chain(nodes.names(tried & ~with_own), nodes.names(tried & with_own))
    for node in list(islice(names, _NODES_TRIED)) if state.knows_nodes else [""]:
        attempt = yield from planner.attempt(workload, node)
        if (
            attempt
            and attempt.selection.unmet()
            and (obstacle := _obstacle(state, workload, *attempt, budgets, owner_of))
        ):
            lack = sum(amount / workload.footprint.get(name, 1) for name, amount in obstacle.lack.items())
            found.append((lack, node, obstacle))
        yield
    yield from planner.release()
    return tuple(
        obstacle for _, _, obstacle in sorted(found, key=lambda each: each[:2])[: 1 if roomy else MOST_NAMED]
    )


def _running(workload: Workload) -> set[PodInfo]:
    return set(workload.running) if isinstance(workload, GangWorkload) else set()


def _is_unenforced(state: QuotaState, pod: QuotaPod) -> bool:
    """Of a pod that is not evictable. A static pod's owner is its node."""
    return state.options.gates and not (pod.owner and pod.owner.kind in (DAEMON_SETS.name, NODES.name))


def _obstacle(
    state: QuotaState,
    workload: Workload,
    selection: Selection,
    holders: list[PodInfo],
    budgets: DisruptionBudgets,
    owner_of: OwnerOf,
) -> Obstacle | None:
    """A gang's own members are not in its way. None for a node that they would leave too full, whoever else went."""
    unmet, taken, running = selection.unmet(), set(selection.victims), _running(workload)
    alike: dict[tuple[Owner, str, Protection, tuple[str, ...], Cover], Counter[str]] = {}
    safe_for: dict[Owner, float] = {}
    examples: dict[tuple[Owner, str, Protection], PodInfo] = {}
    of_own, of_others = Counter[str](), Counter[str]()
    for info in holders:
        gives = selection.gives(info) if info not in taken and info.group in state.groups else {}
        held = {resource_of(place): gives[place] for place in unmet if place in gives}
        (of_own if info in running else of_others).update(held)
        protection = selection.protection(info) if held and info not in running else None
        if protection is None or protection is Protection.LEAVING:
            continue
        owner = owner_of(info.pod)
        if protection is Protection.MIN_RUNTIME:
            safe_for[owner] = max(safe_for.get(owner, 0.0), selection.safe_for(info))
        examples[owner, info.group, protection] = info
        names = tuple(budgets(info.pod)) if protection is Protection.BUDGET else ()
        # The empty name counts the pods.
        key = owner, info.group, protection, names, selection.cover(info, protection)
        alike.setdefault(key, Counter()).update({**held, "": 1})
    blockers = [
        Blocker(
            owner=owner,
            group=group,
            protection=protection,
            budgets=names,
            cover=cover,
            is_same_workload=owner == owner_of(workload.info.pod),
            is_unenforced=protection is Protection.DAEMON
            and _is_unenforced(state, examples[owner, group, protection].pod),
            safe_for=safe_for.get(owner, 0.0),
            pods=held.pop(""),
            holds=dict(held),
        )
        for (owner, group, protection, names, cover), held in alike.items()
    ]
    lack: dict[str, int] = {}
    for place in unmet:
        lack[resource_of(place)] = max(selection.short[place], lack.get(resource_of(place), 0))
    blockers.sort(key=lambda each: -sum(amount / lack[name] for name, amount in each.holds.items()))
    full = [place.name for place in unmet if not isinstance(place, tuple)]
    kept = state.reservations.on_node.get(selection.node, {}).values()
    is_kept = any(each.workload.uid != workload.uid for each in kept)
    if not (full or is_kept) and any(of_others[name] < lack[name] for name in of_own):
        return None
    own = f"gang {workload.key}" if isinstance(workload, GangWorkload) else workload.pod.key
    waiting = (each.name for each in as_reserved(state, (it for it in kept if not it.is_own_group_only)))
    return Obstacle(
        node=selection.node if selection.unmet(on_node=True) else "",
        full_group=full[0] if full else "",
        lack=lack,
        evictable=sum(not selection.gives(info).keys().isdisjoint(unmet) for info in taken),
        blockers=tuple(blockers),
        kept_for=tuple(islice((name for name in waiting if name != own), MOST_NAMED)),
        keepers=_keepers(state, workload, selection),
    )


def _keepers(state: QuotaState, workload: Workload, selection: Selection) -> tuple[str, ...]:
    """Say a group does not lend its min of 6 GPUs, and would lose its only pod, of 8. Then just 2 would come free."""
    unmet, gone = set(selection.unmet()), Counter[Account]()
    for info in selection.victims:
        gone.update(
            {at: n for at, n in selection.gives(info).items() if isinstance(at, Account) and at.unlent}
        )
    own = {each.name for each in state.groups[workload.group].lineage()}
    keepers = {
        account.name
        for account, amount in gone.items()
        if account.name not in own
        and account.used - amount < account.scaled_unlent(state.options.scale_min)
        and not unmet.isdisjoint(account.lineage())
    }
    return tuple(sorted(keepers))
