"""Drivers that fill their group, and all wait for the pods that they have created.

Say a group has a max of 3 CPUs. Three 1-CPU drivers start, and each creates a 2-CPU executor. No executor fits beside
the drivers, and no driver ends before its executor has run.
"""

from __future__ import annotations

from collections import Counter

from quota.elastic.explain.findings import MOST_NAMED, Deadlock
from quota.elastic.explain.holders import GroupUsage
from quota.elastic.model.charge import Charge
from quota.elastic.model.pod import PodInfo, workload_of
from quota.elastic.model.workload import Workload
from quota.elastic.sharing.limits import fits_alone
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.later_pods import later_requests
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


def deadlock_of(state: QuotaState, info: PodInfo, usage: GroupUsage) -> Steps[Deadlock | None]:
    """If the pod is such a driver, or waits for one. Every other pod of the group is taken to end in time."""
    group, drivers, held = state.groups.get(info.group), dict[str, PodInfo](), Counter[str]()
    if group is None or usage.owned_waiting.keys().isdisjoint((info.pod.uid, workload_of(info.pod))):
        return None
    for uid in usage.owned_waiting.keys() - usage.owning_started:
        driver = group.pods.get(uid)
        if driver and driver.is_assigned and driver.pod.terminates_at is None and not later_requests(driver):
            drivers[uid] = driver
            held.update(driver.charge.amounts)
    mine = drivers.get(info.pod.uid) or drivers.get(workload_of(info.pod))
    if mine is None:
        return None

    def fits_beside(taken: Counter[str], pod: PodInfo) -> bool:
        return any(
            fits_alone(
                group, Charge({name: n + taken[name] for name, n in amounts.items() if n}), state.options
            )
            for amounts in (each.charge.amounts for each in choices(state, Workload.of(pod)))
        )

    own = usage.owned_waiting[mine.pod.uid]
    if not any(fits_beside(Counter(mine.charge.amounts), each) for each in own):
        return None
    for each in [each for uid in drivers for each in usage.owned_waiting[uid]]:
        if state.groups.get(group.name) is not group or fits_beside(held, each):
            return None
        yield
    needs = Counter[str]()
    for each in own:
        needs.update(state.flavors.plain_part(each.charge.amounts))
    first = sorted(each.pod.key for each in drivers.values())[:MOST_NAMED]
    return Deadlock(
        drivers=len(drivers), first=tuple(first), held=state.flavors.plain_part(+held), later_requests=+needs
    )
