"""Quota that a driver takes for the pods that it will create, so that drivers cannot fill a group and all wait.

Say a 1-CPU driver declares 4 CPUs. It is charged 5. A waiting 2-CPU executor is then charged nothing, and so needs only
a node. Once that has started it is charged its 2, and the driver 3. The sum stays 5 until all 4 have been used.
What has been used once is not set aside again, or evicting an executor would free nothing.
"""

from __future__ import annotations

import math
from collections import Counter

from quota.elastic.model.charge import Charge
from quota.elastic.model.order import order_of
from quota.elastic.model.pod import PodInfo, charge_of
from quota.elastic.state.gangs import GangInfo
from quota.resources import NO_RESOURCES, ResourceList


def later_requests(info: PodInfo) -> ResourceList:
    return info.pod.gang.later_requests if info.pod.gang else NO_RESOURCES


def charges(gang: GangInfo, size: int, now: float, lasts: float) -> dict[PodInfo, Charge]:
    """Of every member. What is set aside `lasts` so long from the start, and then while a later pod waits."""
    members = sorted(
        (*gang.started.values(), *gang.waiting.values()),
        key=lambda info: (not later_requests(info), not info.is_assigned, order_of(info.pod)),
    )
    driver, later = members[0], members[size:]
    if not gang.started:
        gang.later_used, gang.later_until = {}, math.inf
    elif gang.later_until == math.inf:
        gang.later_until = now + lasts
    used = Counter[str]()
    for info in later:
        used.update(info.pod.requests.amounts if info.is_assigned else {})
    waiting = [info for info in later if info.pod.uid in gang.able and gang.is_whole]
    if now >= gang.later_until and not waiting:
        used |= Counter(later_requests(driver).amounts)
    gang.later_used = used | Counter(gang.later_used)
    left = Counter(later_requests(driver).amounts) - gang.later_used
    found = {info: charge_of(info.pod) for info in members}
    if left:
        found[driver] = Charge(dict(Counter(driver.pod.requests.amounts) + left), driver.pod.non_preemptible)
    for info in waiting if driver.is_assigned else ():
        if covered := left & (requests := Counter(info.pod.requests.amounts)):
            found[info], left = Charge(dict(requests - covered), info.pod.non_preemptible), left - covered
    return found
