"""What would let quota admit a refused pod, or a whole gang. Each remedy is tried before it is offered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from quota.elastic.admission.ahead import Ahead
from quota.elastic.explain.findings import Action, Remedy, Step
from quota.elastic.explain.holders import own_use
from quota.elastic.explain.remedy_trial import fits_after
from quota.elastic.model.decision import Decision
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import Workload, protected_part
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.limits import over_min, over_runtime
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.resources import counts_bytes, counts_millis
from quota.steps import Steps, in_slices

_RAISES = (Action.RAISE_MAX, Action.RAISE_MIN)


def find_remedies(
    state: QuotaState, workload: Workload, refusal: Decision, others: Sequence[QuotaInfo]
) -> Steps[list[Remedy]]:
    """`others` are the groups that hold what the pod lacks, in the order in which to ask them for it."""
    group, remedies = state.groups[workload.group], []
    if not refusal.reason.never:
        own, theirs = _all_use(state, workload, [group]), _all_use(state, workload, others)
        for available in (own, theirs):
            if remedy := (yield from _least_of(state, workload, available)):
                remedies.append(remedy)
        if (
            not remedies
            and own
            and theirs
            and (remedy := (yield from _least_of(state, workload, theirs + own)))
        ):
            remedies.append(remedy)
    if state.groups.get(group.name) is not group:
        return []
    remedy = yield from _raised_limits_or_capacity(
        state, workload, group, refusal.reason.never, is_last_hope=not remedies
    )
    flavors = workload.flavors if workload.open_form else ()
    return [
        replace(each, steps=_without_implied(state, each.steps), flavors=flavors)
        for each in (*remedies, remedy)
        if each
    ]


def _without_implied(state: QuotaState, steps: Sequence[Step]) -> tuple[Step, ...]:
    """To free or add 2 `gpu@h100` is to free or add 2 `gpu` too."""
    implied = Counter[tuple[Action, str, str]]()
    for step in steps:
        if (plain := state.flavors.plain(step.resource)) != step.resource and step.action not in _RAISES:
            implied[step.action, step.group, plain] += step.amount
    return tuple(each for each in steps if each.amount > implied[each.action, each.group, each.resource])


def _all_use(state: QuotaState, workload: Workload, groups: Sequence[QuotaInfo]) -> list[Step]:
    steps = []
    for group in groups:
        past_min = {
            each.resource
            for each in over_min(group, protected_part(workload))
            if group.name == workload.group
        }
        for account, _ in group.charges(workload.charge):
            used, non_preemptible = own_use(state, group, account)
            first = non_preemptible if account.resource in past_min else 0
            steps += [
                Step(Action.FREE_NON_PREEMPTIBLE, group.name, account.resource, first),
                Step(Action.FREE, group.name, account.resource, used - first),
            ]
    return [step for step in steps if step.amount > 0]


def _ample_capacity(group: QuotaInfo, workload: Workload, raised: list[Step]) -> list[Step]:
    """Enough for all that anyone asks for or is promised."""
    steps = []
    for account, amount in group.charges(workload.charge):
        if account.path:
            pool = account.root
            ample = pool.child_request + pool.used + pool.calculator.mins + amount
            ample += sum(step.amount for step in raised if step.resource == account.resource)
            steps.append(Step(Action.ADD_CAPACITY, "", account.resource, ample))
    return steps


def _least_of(
    state: QuotaState,
    workload: Workload,
    available: list[Step],
    given: Sequence[Step] = (),
    no_demand: Sequence[PodInfo] = (),
) -> Steps[Remedy | None]:
    """The least of these amounts that is enough, with `given`. Of each resource, earlier steps are used up first."""
    yield
    if not available or not fits_after(state, workload, [*given, *available], no_demand):
        return None
    totals: dict[str, int] = {}
    for step in available:
        totals[step.resource] = totals.get(step.resource, 0) + step.amount
    for resource, total in totals.items():

        def is_enough(amount: int, resource: str = resource) -> bool:
            return fits_after(
                state, workload, [*given, *_up_to(available, totals | {resource: amount})], no_demand
            )

        grain = _grain(resource, workload.charge.amounts[resource])
        totals[resource] = yield from _bisect(is_enough, total, grain)
    steps = [*given, *_up_to(available, totals)]
    return Remedy(tuple(steps)) if steps else None


def _up_to(available: list[Step], totals: Mapping[str, int]) -> list[Step]:
    left, steps = dict(totals), []
    for step in available:
        if amount := min(step.amount, left[step.resource]):
            left[step.resource] -= amount
            steps.append(Step(step.action, step.group, step.resource, amount))
    return steps


def _grain(resource: str, requested: int) -> int:
    """The round unit that the pod's request is written in, which remedies are given in too."""
    units = (
        (1000, 100) if counts_millis(resource) else (2**30, 2**20, 10**6) if counts_bytes(resource) else ()
    )
    return next((unit for unit in units if not requested % unit), 1)


def _bisect(is_enough: Callable[[int], bool], most: int, grain: int) -> Steps[int]:
    """The least multiple of `grain` that is enough, or else `most`. It tries small amounts first."""
    too_few, enough = -1, -(-most // grain)
    while enough - too_few > 1:
        yield
        count = min(2 * too_few + 2, (too_few + enough) // 2)
        if is_enough(min(count * grain, most)):
            enough = count
        else:
            too_few = count
    return min(enough * grain, most)


def _raised_limits_or_capacity(
    state: QuotaState, workload: Workload, group: QuotaInfo, never: bool, is_last_hope: bool
) -> Steps[Remedy | None]:
    """Higher maxes; else mins too; else capacity. Limits that end a "never" are offered even if not enough."""
    needed, guaranteed = (_higher_limits(state, group, workload, guarantee) for guarantee in (False, True))
    capacity = _ample_capacity(group, workload, guaranteed)
    no_demand = yield from _no_demand_beside(state, group, guaranteed)
    for steps in filter(None, (needed, guaranteed)):
        yield
        if fits_after(state, workload, steps, no_demand):
            return Remedy(tuple(steps))
    if never:
        return Remedy(tuple(needed), sufficient=False) if needed else None
    for steps in (needed, guaranteed) if is_last_hope else (needed,):
        if remedy := (yield from _least_of(state, workload, capacity, steps, no_demand)):
            return remedy
    if is_last_hope and needed and state.groups.get(group.name) is group:
        # What is reserved ahead of it would take the room that `needed` adds.
        steps = _higher_limits(state, group, workload, False, Ahead(state, workload, Tier.WITHIN_RUNTIME))
        no_demand = yield from _no_demand_beside(state, group, steps)
        if steps != needed and fits_after(state, workload, steps, no_demand):
            return Remedy(tuple(steps))
    return None


def _no_demand_beside(state: QuotaState, group: QuotaInfo, steps: list[Step]) -> Steps[list[PodInfo]]:
    """The pods that a higher max above may turn into rivals. More demand of its own never harms a group."""
    raised = {step.group for step in steps if step.action is Action.RAISE_MAX} - {group.name}
    found: list[PodInfo] = []
    if raised and state.options.in_cluster:
        beside = raised.union(each.name for name in raised for each in state.tree.descendants(name))
        beside.discard(group.name)
        for infos in in_slices(list(state.pods.pending.values())):
            found += [each for each in infos if not each.is_demand and each.group in beside]
            yield
    return found


def _higher_limits(
    state: QuotaState, group: QuotaInfo, workload: Workload, guarantee: bool, ahead: Ahead | None = None
) -> list[Step]:
    """Limits that take the pod on top of what is used or reserved `ahead`, and that keep the specs valid.

    With `guarantee`, mins are raised too. Say a group with a min and a max of 4 uses 4, and the pod asks for 2. Its max
    goes to 6, and with `guarantee` so does its min. If its parent's min had nothing to spare, that grows by 2 as well.
    """
    steps: list[Step] = []
    past_min = {
        each.resource: each.used + each.requested for each in over_min(group, protected_part(workload))
    }
    exceeded = {each.resource for _, each in over_runtime(group, workload.charge, state.options)}
    flavored_mins_grow_by = Counter[Account]()
    for own, amount in sorted(group.charges(workload.charge), key=lambda each: each[0].plain is None):
        resource, children_grow_by, inherited = own.resource, 0, 0
        lacks_runtime = resource in exceeded if own.plain else not own.runtime_at_least(own.used + amount)
        maxes: list[Step] = []
        mins: list[Step] = []
        for level, account in zip(group.lineage(), reversed(own.path or (own,)), strict=False):
            least = past_min.get(resource, 0) if account is own else 0
            # A max of zero is a weight of zero only until it is raised.
            cannot_borrow = not account.weight and (account.max or not level.spec.shared_weight.is_zero())
            if account.path and (
                (cannot_borrow and amount > account.min and (lacks_runtime or not own.plain))
                or (guarantee and lacks_runtime)
            ):
                least = account.used + amount
            implied = 0
            if more := flavored_mins_grow_by[account]:
                implied = more + sum(each.min for each in level.flavored_mins.get(resource, ()))
                least = max(least, implied)
            if children_grow_by:
                least = max(least, account.calculator.mins + children_grow_by)
            children_grow_by = max(0, least - account.min)
            if account.plain:
                flavored_mins_grow_by[account.plain] += children_grow_by
            if children_grow_by and least > implied:
                mins.insert(0, Step(Action.RAISE_MIN, level.name, resource, least))
            taken = account.used + (ahead.reserved_in(account) if ahead else 0)
            ceiling, inherited = max(least, taken + amount, inherited), 0
            # The plain max bounds a flavor too, but is raised by a step of its own.
            if ceiling <= (level.stated_max.get(resource, UNLIMITED) if account.plain else account.max):
                continue
            if resource in level.spec.max:
                maxes.insert(0, Step(Action.RAISE_MAX, level.name, resource, ceiling))
            else:
                inherited = ceiling
        steps += maxes + mins
    return steps
