"""A pod that was released and does not bind holds quota and room, but does no work. So it is reclaim's first victim."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import Workload
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.reclaim.victim_set import Round
from quota.elastic.sharing.account import Account


def unbound_in_the_way(
    round_: Round,
    claimant: Workload,
    lack: Mapping[Account, int],
    room: ClaimantRoom | None,
    among: Iterable[PodInfo],
) -> Iterator[PodInfo]:
    """Those that hold what the claimant lacks, and that it could evict if they ran. The least important come first.

    `lack` is of quota, and there is a `room` if the claimant lacks a node.
    """
    state, pod, group = round_.state, claimant.pod, round_.state.groups[claimant.group]
    claim, fits_runtime = (
        round_.claim(group, claimant.as_one_pod()),
        all(it.name != group.name for it in lack),
    )
    for info in sorted(among, key=partial(victim_order, state), reverse=True):
        theirs, hold = state.groups[info.group], state.reservations.by_uid.get(info.pod.uid)
        held = {level for each, _ in theirs.charges(info.charge) for level in (each.root, *each.path)}
        lacking = {account.resource for account in lack if account in held}
        if room and hold and room.accepts(hold.node):
            # A node that has room for one member of a gang may be needed for more.
            lacking |= info.charge.amounts.keys() & (room.lack(hold.node) or claimant.charge.amounts)
        if not (lacking and theirs.shares) or state.doubts.about(theirs):
            continue
        if theirs is group:
            if pod.may_preempt and info.pod.priority < pod.priority and not info.pod.non_preemptible:
                yield info
        elif fits_runtime and claim.right_to(info, lacking, lacking, round_.projection.used, lambda _: False):
            yield info
