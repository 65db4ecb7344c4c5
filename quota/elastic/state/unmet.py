"""How much of each guarantee is asked for and not given, whatever is in the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from quota.elastic.model.charge import Charge
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo
from quota.elastic.sharing.limits import check_quota, over_min, within_min
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList
from quota.steps import Steps, in_slices

_Alike = tuple[str, ResourceList, bool]
"""A group, requests, and whether the pods are non-preemptible."""


def unmet_guarantees(state: QuotaState, unplaced: Sequence[PodInfo]) -> Steps[dict[tuple[str, str], int]]:
    """By group and resource: what the pods that its effective min would cover ask for, up to what is left of that.

    Say a group has an effective min of 8 GPUs and uses 3. Two waiting 4-GPU pods leave 5 unmet. A 6-GPU pod leaves
    none, as it would have to borrow. Pods that are no demand count too, such as those that no node accepts.
    """
    counts, charges = Counter[_Alike](), dict[_Alike, Charge]()
    for infos in in_slices(unplaced):
        yield
        for info in infos:
            if not (info.membership_refusal or info.is_assigned):
                alike = info.group, info.pod.requests, info.charge.non_preemptible
                counts[alike] += 1
                charges[alike] = info.charge
    unmet: dict[tuple[str, str], int] = {}
    for alike, count in counts.items():
        yield
        group, charge = state.groups.get(alike[0]), charges[alike]
        for guarantor in _guarantors(group, charge, state.options) if group and group.shares else ():
            for account, amount in guarantor.charges(charge):
                if (left := account.effective_min(state.options.scale_min) - account.used) > 0:
                    key = guarantor.name, account.resource
                    unmet[key] = min(left, unmet.get(key, 0) + count * amount)
    return unmet


def _guarantors(group: QuotaInfo, charge: Charge, options: Options) -> list[QuotaInfo]:
    """The group and the ancestors whose effective min covers the charge.

    None above a group that holds the pod back by a limit of its own: a parent owes nothing to a child at its max.
    """
    found = []
    for level in group.lineage():
        if within_min(level, charge, options):
            found.append(level)
        if any(account.used + amount > account.max for account, amount in level.charges(charge)):
            break
    if found and (over_min(group, charge) or check_quota(group, charge, options).reason.never):
        return []
    return found
