"""May this start now? The filter, the queue's pass, explain and every prediction all ask `admit`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from quota.elastic.admission.ahead import Ahead, reserved_earlier
from quota.elastic.admission.backfill import is_idle, may_backfill
from quota.elastic.admission.gang_room import place_gang
from quota.elastic.admission.node_choice import find_node, lacks_room, pool_binds
from quota.elastic.admission.trial import Trial
from quota.elastic.admission.unlent import beside_reserved, check_unlent, nearest, over_unlent
from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Decision, Reason, Shortfall, is_for_unlent
from quota.elastic.model.order import Rank, Tier
from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY, PodInfo
from quota.elastic.model.spec import SYSTEM
from quota.elastic.model.workload import GangWorkload, Request, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.packing import Places
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.by_flavor import Exceeded
from quota.elastic.sharing.guarantee import (
    is_served_first,
    is_served_next,
    rests_on_history,
    within_guarantee,
)
from quota.elastic.sharing.limits import check_quota, over_capacity, over_min
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.flavor_choices import as_on_node, choices
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind


class Verdict(msgspec.Struct, frozen=True, gc=False):
    decision: Decision
    """Quota's answer. It may be yes although no node has room."""
    rank: Rank | None = None
    """None where it would not fit its quota even with nothing reserved."""
    node: str | None = None
    """Where it can start; the empty name if that is not on a known node. None if it cannot start."""
    displaces: bool = False
    """Whether it needs quota that is reserved for others, which are behind it."""
    places: Places | None = None
    """Of a gang that can start: the node of each member."""
    choice: Workload | None = None
    """Of a workload whose flavor is open: the same, confined to the flavor that this answer is for."""

    @property
    def tier(self) -> Tier:
        return self.rank[0] if self.rank else Tier.BACKFILL


def admit(
    state: QuotaState,
    request: Request,
    *,
    backfill: bool = True,
    exact: bool = False,
    is_queued: bool = True,
    avoid: NodeSet = 0,
    cleared: str = "",
    plain: Decision | None = None,
) -> Verdict:
    """The request must be counted as demand. It must pass three tests:

    1. It fits its quota, or may backfill.
    2. It still does beside the reservations that are ahead of it.
    3. A node, outside `avoid`, has room for it beside those reservations. A `cleared` node is taken to have.
       A gang needs one for each member.

    A workload that accepts several flavors is tried on each. `plain` is `check_limits`' answer, if the caller has it.
    """
    group, charge = state.groups[request.group], request.charge
    plain = plain or check_limits(state, group, charge, exact)
    is_refused = not plain.fits and not (
        backfill and (may_backfill(state, charge, plain) or _keeps_its_claim(state, request, plain))
    )
    # What is refused on the plain resources is refused on any flavor. If it is no demand, the flavors may tell why.
    if charge.is_open and isinstance(request, Workload) and not (is_refused and request.info.is_demand):
        ask = partial(
            admit, state, backfill=backfill, exact=exact, is_queued=is_queued, avoid=avoid, cleared=cleared
        )
        return best_of(choices(state, as_on_node(state, request, cleared)), ask, partial(lacks_room, state))
    if is_refused:
        return Verdict(plain)
    if isinstance(request, GangWorkload) and (short := over_min(group, request.protected)):
        return Verdict(Decision(False, Reason.OVER_MIN, group.name, group.name, short))
    ahead = Ahead(state, request, tier_of(state, request, plain) if is_queued else Tier.BACKING_OFF)
    decision, displaces = check_reservations(state, group, request, plain, ahead), False
    if not decision.fits and ahead.exempt(ahead.behind_in_group()):
        decision, displaces = check_reservations(state, group, request, plain, ahead), True
    # Other groups' reservations count only above the request's own group.
    is_own_limit = (
        plain.fits
        and decision.limited_by == group.name
        and not (group.is_parent or ahead.default_group_use())
    )
    if (
        not decision.fits
        and (not is_own_limit or ahead.tier <= Tier.REPLACEMENT)
        and ahead.exempt(ahead.behind())
    ):
        decision, displaces = check_reservations(state, group, request, plain, ahead), True
    if not decision.fits:
        return Verdict(decision, ahead.rank)
    places = None
    if isinstance(request, GangWorkload):
        places = place_gang(state, request, ahead, avoid)
        node = places[request.members[0]] if places else None
    else:
        node = cleared or find_node(state, request, ahead, avoid)
    return Verdict(plain if node is None else decision, ahead.rank, node, displaces, places)


def _keeps_its_claim(state: QuotaState, request: Request, refusal: Decision) -> bool:
    """A nominee's runtime may since have been used up by a pod that a min of the other kind exempts from it.

    Its victims would then have gone in vain, so it is held only to the limits of backfill.
    """
    own = state.reservations.by_uid.get(request.uid) if state.groups[request.group].has_flavors else None
    is_due = own is not None and own.kind is Kind.RECLAIM and own.victims_gone
    is_over = is_due and refusal.reason is Reason.OVER_RUNTIME
    return is_over and not (is_for_unlent(refusal) or over_min(state.groups[request.group], request.charge))


def best_of(
    confined: Iterable[Workload],
    verdict_on: Callable[[Workload], Verdict],
    is_full: Callable[[Workload], bool] | None = None,
) -> Verdict:
    """The answer for the first choice that can start within its share; else for the one that comes nearest to that.

    Once one lacks only room, no choice that `is_full` can come nearer, so those are not tried.
    """
    found, lacks_only_room = [], False
    for choice in confined:
        if lacks_only_room and is_full and is_full(choice):
            continue
        found.append(verdict := msgspec.structs.replace(verdict_on(choice), choice=choice))
        if verdict.node is not None and not verdict.tier.backfills:
            return verdict
        lacks_only_room |= verdict.decision.fits and not verdict.tier.backfills
    return min(found, key=_how_far)


def _how_far(verdict: Verdict) -> tuple[bool, ...]:
    """From starting: backfill is nearest, then lacking only room, then quota that is reserved, then other refusals."""
    return verdict.node is None, verdict.tier.backfills, not verdict.rank, *_how_final(verdict.decision)


def _how_final(decision: Decision) -> tuple[bool, ...]:
    """A runtime may grow, a max has to be waited for, and some refusals are for ever."""
    return not decision.fits, decision.reason.never, decision.reason in (Reason.OVER_MAX, Reason.OVER_BUDGET)


def check_alone(state: QuotaState, info: PodInfo, exact: bool = False) -> Decision:
    """Quota's answer for a pod that is not assigned, with nothing reserved. It is judged as if it were demand."""
    if info.is_demand:
        return _check_demand(state, info, exact)
    if info.membership_refusal:
        return state.membership.refusal(info, info.membership_refusal)
    with Trial(state) as trial:
        trial.count_as_demand(info)
        return _check_demand(state, info, exact)


def _check_demand(state: QuotaState, info: PodInfo, exact: bool) -> Decision:
    group = state.groups[info.group]
    if not info.charge.is_open:
        return check_limits(state, group, info.charge, exact)
    charges = (each.charge for each in choices(state, Workload.of(info)))
    return min((check_limits(state, group, each, exact) for each in charges), key=_how_final)


def check_limits(state: QuotaState, group: QuotaInfo, charge: Charge, exact: bool = False) -> Decision:
    """`check_quota`, and then the mins that are not lent."""
    decision = check_quota(group, charge, state.options, None, exact)
    return check_unlent(state, group, charge) if state.tree.non_lending and decision.fits else decision


def tier_of(state: QuotaState, request: Request, plain: Decision) -> Tier:
    """`plain` is quota's answer with nothing reserved.

    Say a group has a min of 4 and a runtime of 6, uses 1, and has four 2-GPU pods waiting. The first is within its
    min. The second is within its runtime, since the first's turn counts. The other two could only backfill.
    """
    table, group = state.reservations, state.groups[request.group]
    own = table.by_uid.get(request.uid)
    if not (plain.fits or _keeps_its_claim(state, request, plain)):
        return Tier.BACKFILL if plain.limited_by == group.name else Tier.BACKFILL_PAST_ANCESTOR
    if group.name == SYSTEM or request.priority >= SYSTEM_CRITICAL_PRIORITY:
        return Tier.CRITICAL
    if own and own.kind.is_nomination:
        return Tier.NOMINATED
    if request.is_replacement:
        return Tier.REPLACEMENT
    if (
        state.options.half_life
        and within_guarantee(group, request.charge, state.options)
        and rests_on_history(group, request.charge, state.options, reserved_earlier(state, request).used)
    ):
        return Tier.WITHIN_RUNTIME
    has_turn = own is not None and own.kind is Kind.TURN
    if own and has_turn and own.tier is Tier.WITHIN_MIN:
        # It stays so even if the scheduler brings a later pod of its group first, and that uses up the min.
        return Tier.WITHIN_MIN
    if not is_served_first(group, request.charge, state.options):
        return _tier_past_min(state, group, request.charge)
    head = table.heads.get(group.name)
    if not (table.quota.used or head):
        return Tier.WITHIN_MIN
    # The group's earlier turns and head use its min first. A turn is spared the search for later ones.
    earlier = table.quota.on_path(group, request.charge)
    for each in [own] if has_turn else [*table.turns_from(group.name, request.order), head]:
        if each and not (each.is_own_group_only or each.gang) and each.workload.order >= request.order:
            earlier.add(each.quota, -1)
    if head and head.is_own_group_only and head.holds_back(request):
        earlier.add(head.quota)
    if not earlier.used or is_served_first(group, request.charge, state.options, earlier.used):
        return Tier.WITHIN_MIN
    return _tier_past_min(state, group, request.charge)


def _tier_past_min(state: QuotaState, group: QuotaInfo, charge: Charge) -> Tier:
    return Tier.WITHIN_ANCESTORS_MIN if is_served_next(group, charge, state.options) else Tier.WITHIN_RUNTIME


def check_reservations(
    state: QuotaState, group: QuotaInfo, request: Request, plain: Decision, ahead: Ahead
) -> Decision:
    """Quota's answer beside what is reserved, for a request that fits, or may backfill, as things are."""
    table, charge = state.reservations, request.charge
    if isinstance(request, GangWorkload) and (short := over_min(group, request.protected, ahead.quota)):
        return Decision(False, Reason.QUEUED, group.name, group.name, short)
    if not plain.fits:
        return Decision(True, Reason.BACKFILL, group.name) if is_idle(state, group, charge, ahead) else plain
    if group.name == SYSTEM or not (table.ranked or ahead.head):
        return plain
    decision = check_quota(group, charge, state.options, ahead.quota, lost=ahead.default_group_use())
    limited_by, short = decision.limited_by, decision.shortfalls
    if decision.fits:
        limited_by, short = group.root.name, _pool_shortfalls(state, group, request, ahead)
        if not (short or group.shares) and (lowered := _runtimes_lowered(state, group, request, ahead)):
            is_nominated = any(each in table.nominated.used for each, _ in lowered)
            reason = Reason.KEPT_FOR_ANOTHER if is_nominated else Reason.QUEUED
            return Decision(False, reason, group.name, limited_by, tuple(each for _, each in lowered))
        if not short and state.tree.non_lending:
            over = over_unlent(group, charge, state.options, beside_reserved(state, ahead))
            limited_by, short = nearest(over) if over else (limited_by, short)
        if not short:
            return plain
    limit = state.groups.get(limited_by, group.root)
    nominated = any(limit.accounts.get(each.resource) in table.nominated.used for each in short)
    return Decision(
        False, Reason.KEPT_FOR_ANOTHER if nominated else Reason.QUEUED, group.name, limited_by, short
    )


def _pool_shortfalls(
    state: QuotaState, group: QuotaInfo, request: Request, ahead: Ahead
) -> tuple[Shortfall, ...]:
    nominated = state.reservations.nominated
    if state.needs_room(request) and not nominated.used:
        return ()
    kept = ahead.in_pool()
    return tuple(
        shortfall
        for pool, shortfall in over_capacity(group, request.charge, kept)
        if pool.capacity and pool in kept.used and pool_binds(state, request, pool, nominated)
    )


def _runtimes_lowered(state: QuotaState, group: QuotaInfo, request: Request, ahead: Ahead) -> Exceeded:
    """Use outside the sharing comes off the pool. Which runtimes that are needed ahead would it make too small?

    Say 8 GPUs give a and b a runtime of 4 each, and a's 4-GPU pod has its turn. A later 2-GPU pod of the default group
    would leave them 3 each, so it waits until a's pod has started.
    """
    lowered: dict[Account, tuple[Account, Shortfall]] = {}
    for each in state.reservations.needing_runtime:
        pool, amount = each.root, request.charge.amounts.get(each.resource, 0)
        if not (amount and each.path and pool is group.root.accounts.get(each.resource)) or pool in lowered:
            continue
        lost = ahead.reserved_in(own) if (own := group.accounts.get(each.resource)) else 0
        if (
            ahead.needs_runtime(each)
            and not each.runtime_at_least(each.used + ahead.reserved_in(each), lost + amount)
            and each.runtime() > each.runtime(lost + amount)
        ):
            used = pool.used + ahead.reserved_in(pool)
            lowered[pool] = each, Shortfall(each.resource, amount, used, pool.capacity, "capacity")
    return list(lowered.values())
