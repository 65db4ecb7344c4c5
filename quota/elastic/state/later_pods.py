"""Quota that a driver takes for the pods that it will create, so that drivers cannot fill a group and all wait.

Say a 1-CPU driver declares 4 CPUs. It is charged 5. A waiting 2-CPU executor is then charged nothing, and so needs only
a node. Once that has started it is charged its 2, and the driver 3. The sum stays 5 until all 4 have been used.
What has been used once is not set aside again, or evicting an executor would free nothing.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from quota.elastic.model.charge import Charge
from quota.elastic.model.order import order_of
from quota.elastic.model.pod import PodInfo, charge_of
from quota.elastic.sharing.limits import over_max
from quota.elastic.state.gangs import GangInfo
from quota.resources import NO_RESOURCES, ResourceList

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState


def later_requests(info: PodInfo) -> ResourceList:
    return info.pod.gang.later_requests if info.pod.gang else NO_RESOURCES


def charge_for_later_pods(state: QuotaState, gang: GangInfo) -> None:
    if not gang.stated or not (
        gang.later_until < math.inf or any(each.later_requests for each in gang.stated)
    ):
        return
    members = sorted(
        (*gang.started.values(), *gang.waiting.values()),
        key=lambda info: (not later_requests(info), not info.is_assigned, order_of(info.pod)),
    )
    driver, timeout = members[0], state.options.start_timeout
    if not gang.started:
        gang.later_used, gang.later_until = {}, math.inf
    elif gang.later_until == math.inf:
        gang.later_until = state.now + timeout
        # A driver that is found running after a restart may have used all of it long ago.
        is_old = gang.is_new and driver.pod.created + timeout <= state.now
        if is_old or (gang.is_new and over_max(state.groups[driver.group], _set_aside(gang, members))):
            gang.later_used = dict(later_requests(driver).amounts)
    for info, charge in _charges(gang, members, state.now).items():
        if info.charge != (charge := state.pods.charge_with_flavor(info, charge)):
            state.pods.recharge(info, charge)


def _later(gang: GangInfo, members: list[PodInfo]) -> list[PodInfo]:
    """Those beyond the minimum that count against the same limits as the driver, which is the first."""
    driver = members[0]
    return [
        info
        for info in members[gang.minimum.size if gang.minimum else 1 :]
        if info.group == driver.group and info.pod.non_preemptible <= driver.pod.non_preemptible
    ]


def _set_aside(gang: GangInfo, members: list[PodInfo]) -> Charge:
    used = Counter[str]()
    for info in _later(gang, members):
        used.update(info.pod.requests.amounts if info.is_assigned else {})
    gang.later_used = used | Counter(gang.later_used)
    return Charge(Counter(later_requests(members[0]).amounts) - gang.later_used)


def _charges(gang: GangInfo, members: list[PodInfo], now: float) -> dict[PodInfo, Charge]:
    """Of every member. What is set aside lasts until `later_until`, and then for as long as a later pod waits."""
    driver, found = members[0], {info: charge_of(info.pod) for info in members}
    waiting = [info for info in _later(gang, members) if info.pod.uid in gang.startable and gang.is_whole]
    if now >= gang.later_until and not waiting:
        gang.later_used = dict(later_requests(driver).amounts)
    if left := Counter(_set_aside(gang, members).amounts):
        found[driver] = Charge(dict(Counter(driver.pod.requests.amounts) + left), driver.pod.non_preemptible)
    for info in waiting if driver.is_assigned else ():
        if covered := left & (requests := Counter(info.pod.requests.amounts)):
            found[info], left = Charge(dict(requests - covered), info.pod.non_preemptible), left - covered
    return found
