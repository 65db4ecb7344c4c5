"""The namespaces and pods that a change leaves without their group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from quota.elastic.model.spec import DEFAULT
from quota.elastic.predict.run import PodOutcome
from quota.elastic.predict.snapshot import Snapshot
from quota.elastic.state.membership import Membership
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices


class LostNamespace(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    group: str
    """The one that it has today."""
    pods: int
    """Those that name no group, and so fall to the default group."""
    effect: str
    """For people."""


@dataclass(frozen=True, slots=True)
class LeftOut:
    namespaces: list[LostNamespace]
    """By name."""
    pods: dict[str, PodOutcome]
    """By UID: those that name a group which is gone, running or not."""
    unlimited: list[str]
    """The lost namespaces that have pods, and whose new pods nothing would limit."""


def homes(state: QuotaState) -> Steps[dict[str, str]]:
    """The group of each namespace that has one."""
    found = {}
    for group in list(state.tree):
        for namespace in state.membership.claimed_by(group.spec):
            found[namespace] = state.membership.home(namespace)
        yield
    return found


def left_out(state: QuotaState, before: Snapshot, old_homes: Mapping[str, str]) -> Steps[LeftOut]:
    """`state` is that right after the change."""
    membership, gone = state.membership, before.specs.keys() - state.groups.keys()
    lost = {namespace for namespace in old_homes if membership.home(namespace) == DEFAULT}
    falling, pods = Counter[str](), dict[str, PodOutcome]()
    for infos in in_slices(before.pods if lost or gone else []):
        for pod in (info.pod for info in infos if info.pod.uid not in before.leaving):
            if pod.quota in gone:
                pods[pod.uid] = PodOutcome(
                    pod, pod.quota, gang=pod.gang.key(pod.namespace) if pod.gang else ""
                )
            elif not pod.quota and pod.namespace in lost:
                falling[pod.namespace] += 1
        yield
    ceiling = before.options.default_max
    namespaces = [
        LostNamespace(each, old_homes[each], falling[each], _effect(membership, each, str(ceiling)))
        for each in sorted(lost)
    ]
    unlimited = [] if ceiling else [each for each in sorted(falling) if not membership.resolve("", each)[1]]
    return LeftOut(namespaces, pods, unlimited)


def _effect(membership: Membership, namespace: str, default_max: str) -> str:
    if membership.resolve("", namespace)[1]:
        return "its new pods are refused, since a group is required"
    limit = f"whose max is {default_max}" if default_max else "which has no limit"
    return f"its pods fall to the default group, {limit}"
