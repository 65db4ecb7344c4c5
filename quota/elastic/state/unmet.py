"""How much of each guarantee is asked for and not given, whatever is in the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from quota.elastic.model.charge import Footprint
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import PodInfo
from quota.elastic.sharing.limits import check_quota, over_min, within_min
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList
from quota.steps import Steps, in_slices

_Alike = tuple[str, ResourceList, bool, Placement | None]
"""A group, requests, whether the pods are non-preemptible, and where they may run."""


def unmet_guarantees(state: QuotaState, unplaced: Sequence[PodInfo]) -> Steps[dict[tuple[str, str], int]]:
    """By group and resource: what the pods that its effective min would cover ask for, up to what is left of that.

    Say a group has an effective min of 8 GPUs and uses 3. Two waiting 4-GPU pods leave 5 unmet. A 6-GPU pod leaves
    none, as it would have to borrow. Pods that are no demand count too, such as those that no node accepts.
    """
    counts, examples = Counter[_Alike](), dict[_Alike, PodInfo]()
    for infos in in_slices(unplaced):
        yield
        for info in infos:
            if not (info.membership_refusal or info.is_assigned):
                alike = info.group, info.pod.requests, info.charge.non_preemptible, info.pod.placement
                counts[alike] += 1
                examples[alike] = info
    unmet: dict[tuple[str, str], int] = {}
    for alike, count in counts.items():
        yield
        for guarantor, resources in guarantors(state, examples[alike]):
            for account, amount in guarantor.charges(examples[alike].charge):
                left = account.effective_min(state.options.scale_min) - account.used
                if left > 0 and (not resources or account.resource in resources):
                    key = guarantor.name, account.resource
                    unmet[key] = min(left, unmet.get(key, 0) + count * amount)
    return unmet


def guarantors(state: QuotaState, info: PodInfo) -> list[tuple[QuotaInfo, list[str]]]:
    """The group and the ancestors that owe a waiting pod its start, each with the resources if it owes only some.

    Say a pod is within its group's GPU min, and past its cpu min. The group is owed the GPUs if it is GPUs that every
    node lacks. None above a group that holds the pod back by a limit of its own: a parent owes nothing to a child at
    its max.
    """
    group, charge, options = state.groups.get(info.group), info.charge, state.options
    if group is None or not group.shares:
        return []
    found: list[tuple[QuotaInfo, list[str]]] = []
    for level in group.lineage():
        if within_min(level, charge, options):
            found.append((level, []))
        elif resources := [
            account.resource
            for account, amount in level.charges(charge)
            if account.min_covers(amount, options.scale_min)
            and _every_node_lacks(state, info, account.resource)
        ]:
            found.append((level, resources))
        if any(account.used + amount > account.max for account, amount in level.charges(charge)):
            break
    if not found or over_min(group, charge):
        return []
    decision = check_quota(group, charge, options)
    return [] if decision.reason.never else [each for each in found if decision.fits or not each[1]]


def _every_node_lacks(state: QuotaState, info: PodInfo, resource: str) -> bool:
    accepting, part = state.nodes.accepting(info.pod), Footprint({resource: info.charge.amounts[resource]})
    return bool(accepting) and not state.room.nodes_for(part, accepting)
