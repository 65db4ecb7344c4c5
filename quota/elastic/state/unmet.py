"""How much of each guarantee is asked for and not given, whatever is in the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from quota.elastic.model.charge import Charge, Footprint
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import GangWorkload, Workload, protected_part
from quota.elastic.sharing.guarantee import within_min
from quota.elastic.sharing.limits import check_quota, over_min
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList
from quota.steps import Steps, in_slices

_Alike = tuple[str, ResourceList, bool, Placement | None, tuple[str, ...]] | str
"""A group, a charge, whether the pods are non-preemptible, and where they may run; or the key of a gang."""


def unmet_guarantees(state: QuotaState, unplaced: Sequence[PodInfo]) -> Steps[dict[tuple[str, str], int]]:
    """By group and resource: what the pods that its effective min would cover ask for, up to what is left of that.

    Say a group has an effective min of 8 GPUs and uses 3. Two waiting 4-GPU pods leave 5 unmet. A 6-GPU pod leaves
    none, as it would have to borrow. Pods that are no demand count too, such as those that no node accepts.
    A gang that is not whole counts as one large pod, and not at all while it is incomplete or invalid.
    A pod that accepts several flavors counts for each one whose min covers it, and once for the plain resource.
    """
    counts, examples = Counter[_Alike](), dict[_Alike, Workload]()
    for infos in in_slices(unplaced):
        yield
        for info in infos:
            if info.membership_refusal or info.is_assigned:
                continue
            if gang := state.gangs.unless_whole(pod := info.pod):
                if workload := state.gang_review.workloads.even_if_too_large(gang):
                    counts[gang.key], examples[gang.key] = 1, workload
                continue
            charged = ResourceList.from_amounts(info.charge.amounts) if pod.gang else pod.requests
            alike: _Alike = info.group, charged, info.charge.non_preemptible, pod.placement, info.flavors
            counts[alike] += 1
            if alike not in examples:
                examples[alike] = Workload.of(info)
    unmet: dict[tuple[str, str], int] = {}
    for alike, count in counts.items():
        owed: dict[tuple[str, str], tuple[int, int]] = {}
        for choice in list(choices(state, examples[alike])):
            yield
            for guarantor, resources in guarantors(state, choice):
                for account, amount in guarantor.charges(choice.charge):
                    left = account.effective_min(state.options.scale_min) - account.used
                    if left >= amount and (not resources or account.resource in resources):
                        owed[guarantor.name, account.resource] = left, amount
        for key, (left, amount) in owed.items():
            unmet[key] = min(left, unmet.get(key, 0) + count * amount)
    return unmet


def guarantors(state: QuotaState, workload: Workload) -> list[tuple[QuotaInfo, list[str]]]:
    """The group and the ancestors that owe a pod or gang its start, each with the resources if it owes only some.

    Say a pod is within its group's GPU min, and past its cpu min. The group is owed the GPUs if it is GPUs that every
    node lacks. The list ends at a group that holds the pod back by a limit of its own, since a parent owes nothing to a
    child at its max.
    """
    group, charge, options = state.groups.get(workload.group), workload.charge, state.options
    if group is None or not group.shares:
        return []
    if charge.is_open:
        return next(filter(None, (guarantors(state, each) for each in choices(state, workload))), [])
    found: list[tuple[QuotaInfo, list[str]]] = []
    for level in group.lineage():
        if passes_flavored_max(level, charge):
            break
        if within_min(level, charge, options):
            found.append((level, []))
        elif resources := [
            account.resource
            for account, amount in level.charges(charge)
            if account.min_covers(amount, options.scale_min)
            and _nodes_lack(state, workload, account.resource)
        ]:
            found.append((level, resources))
        if any(account.used + amount > account.max for account, amount in level.charges(charge)):
            break
    if not found or over_min(group, protected_part(workload)):
        return []
    decision = check_quota(group, charge, options)
    return [] if decision.reason.never else [each for each in found if decision.fits or not each[1]]


def passes_flavored_max(group: QuotaInfo, charge: Charge) -> bool:
    """A plain min promises nothing on a flavor that the group's own max keeps it off."""
    return any(
        it.plain and it.has_own_max and it.used + amount > it.max for it, amount in group.charges(charge)
    )


def _nodes_lack(state: QuotaState, workload: Workload, resource: str) -> bool:
    """Whether this resource alone leaves no place for the pod, or too few for some alike members of the gang."""
    resource = state.flavors.plain(resource)
    for alike in workload.kinds if isinstance(workload, GangWorkload) else [[workload]]:
        accepting = state.nodes.accepting(alike[0].pod) & state.nodes.of_flavor(alike[0].flavor)
        amount = alike[0].footprint.get(resource, 0)
        places, times = 0, 1
        while places < len(alike) and (
            roomy := state.room.nodes_for(Footprint({resource: amount * times}), accepting)
        ):
            places, times = places + roomy.bit_count(), times + 1
        if amount and accepting and places < len(alike):
            return True
    return False
