"""The sentences on nodes: why they do not accept a pod, who is in its way on them, and what would help."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from quota.durations import duration_text
from quota.elastic.explain.findings import Blocker, Findings, Obstacle, PodStatus, Rejection, Unsuited
from quota.elastic.explain.phrases import counted, listed
from quota.elastic.model.charge import Amounts
from quota.elastic.model.spec import DEFAULT, ROOT
from quota.elastic.model.ties import UNMET_AFFINITY, Mark
from quota.elastic.reclaim.plan import Protection
from quota.elastic.specs.readers import PREEMPTIBLE_LABEL
from quota.resources import amount_text

_BLOCKERS_NAMED = 4
_REMEDIES = 3

_REJECTED = {
    Rejection.SELECTOR: (
        "the pod's node selector or affinity rules out",
        "correct the pod's node selector or affinity",
    ),
    Rejection.VOLUME: (
        "the pod's volumes or devices cannot be reached from",
        "use a volume or device that a suitable node can reach",
    ),
    Rejection.SIZE: (
        "the pod is too large for",
        "make the pod smaller, or check the device plugin on {nodes}",
    ),
    Rejection.NOT_READY: ("being NotReady rules out", "repair {nodes}"),
    Rejection.OUT_OF_SERVICE: ("a cordon or --node-selector rules out", "put {nodes} back in service"),
    Rejection.TAINT: ("the pod does not tolerate a taint on", "let the pod tolerate the taints on {nodes}"),
}
_PROTECTED = {
    Protection.WITHIN_MIN: (
        "{covered} has no more than its effective min",
        "keep {group}'s pods off the nodes that {own} needs, or lower {covered_by}'s min",
    ),
    Protection.WITHIN_ANOTHER_MIN: (
        "{own}'s effective min does not cover this {noun}'s {resources}, so this {noun} has no claim to it",
        "count {resources} in {own}'s quota, with a min that covers this {noun}",
    ),
    Protection.WITHIN_RUNTIME: (
        "{covered} is within its runtime, and {own}'s effective min does not cover this {noun}'s {resources}",
        "raise {own}'s min for {resources} until it covers this {noun}",
    ),
    Protection.BY_HISTORY: (
        "what --half-life takes off {group}'s share changes hands only as pods end",
        "raise {own}'s min for {resources} until it covers this {noun}",
    ),
    Protection.WOULD_RETURN: (
        "once enough had gone, {group} or a group above it would be within its min and claim the room back",
        "raise {own}'s min for {resources} until it covers this {noun}",
    ),
    Protection.CLAIMANT_OVER_RUNTIME: (
        "this {noun} is beyond {own}'s runtime, and so may displace only pods of {own}",
        "raise {own}'s min for {resources} until it covers this {noun}",
    ),
    Protection.MIN_RUNTIME: (
        "{group}'s minRuntime keeps it for another {safe_for}, as {own}'s effective min does not cover this {noun}",
        "wait {safe_for}, or raise {own}'s min until it covers this {noun}",
    ),
    Protection.GUARANTEED_USAGE: (
        "with --guarantee-usage, a group keeps what it uses",
        "run the server without --guarantee-usage",
    ),
    Protection.NON_PREEMPTIBLE: (
        "it is non-preemptible, within {group}'s min",
        f"remove the label {PREEMPTIBLE_LABEL} from the pods of {{owner}}",
    ),
    Protection.OWN_GROUP: (
        "it is in this {noun}'s own group",
        "end {owner}, or give this {noun} a higher priority so that {preemptor} preempts it",
    ),
    Protection.OUTSIDE_SHARING: (
        "reclaim never evicts from that group",
        "move {owner} into a group that shares",
    ),
    Protection.INVALID_SPEC: (
        "the QuotaGroup or ElasticQuota of {group}, or of an ancestor, is invalid",
        "correct that object, whose Ready condition or annotation fairweir.io/invalid says what is wrong",
    ),
    Protection.DAEMON: ("DaemonSet and static pods are never evicted", "make this {noun} or {owner} smaller"),
    Protection.BUDGET: (
        "PodDisruptionBudget {budgets} allows no more evictions",
        "let PodDisruptionBudget {budgets} allow more evictions",
    ),
    Protection.OWNER: (
        "pods that it owns or shares devices with would go too, and are guaranteed or may not be evicted",
        "end {owner}",
    ),
    Protection.GANG: (
        "its whole gang would have to go, and is just starting or has a pod that may not be evicted",
        "wait for {owner} to end, or delete it",
    ),
    Protection.NEEDED: (
        "a waiting pod needs it, as its owner or by pod affinity",
        "move {owner} to a larger node",
    ),
    Protection.TAKES_CAPACITY: (
        "its node is out of service, so the pool would shrink with it",
        "put the node of {owner} back in service",
    ),
    Protection.NOT_READY: ("its node is not ready", "repair or delete the node of {owner}"),
    Protection.STUCK: ("it is still there past its grace period", "find out why {owner} does not end"),
}
_BY_MARKS_ALONE = (
    "{group} borrows nothing there that this {noun} is guaranteed",
    "move {owner} to another node",
)
_SAME_WORKLOAD = (
    "it is this {noun}'s own workload",
    "wait for the running pods of {owner} to end, or run fewer of them at once",
)
_NEVER_GATED = (
    "DaemonSet pods, static pods and those of a namespace that is not enforced are never evicted",
    "make this {noun} or {owner} smaller; if the namespace of {owner} is not enforced, enforce it",
)
_BY_SEVERAL_BUDGETS = (
    "Kubernetes evicts no pod that several PodDisruptionBudgets select, as {budgets} do",
    "let only one of {budgets} select the pods of {owner}",
)


def node_lines(found: Findings) -> Iterator[str]:
    placement, has_none = found.pod.placement, found.status is not PodStatus.NO_ROOM and not found.obstacles
    if placement and placement.awaited_claims:
        yield f"Volume: PersistentVolumeClaim {listed(placement.awaited_claims)} does not exist or is not bound."
    elif unsuited := [each for each in found.unsuited if has_none or _is_down(each)]:
        yield f"Nodes: {unsuited_text(unsuited)}."
    for obstacle in found.obstacles:
        yield from _obstacle(obstacle, found)
    if found.unchecked:
        yield f"Nodes: none lists {listed(found.unchecked)}, so the scheduler is taken to ignore it."


def node_remedies(found: Findings) -> Iterator[str]:
    placement = found.pod.placement
    if placement and placement.awaited_claims:
        yield f"create PersistentVolumeClaim {listed(placement.awaited_claims)}, or see its events"
        return
    has_none = found.status in (PodStatus.NO_NODE_ACCEPTS, PodStatus.LARGER_THAN_NODES)
    # The nodes that came nearest to accepting it are the last.
    remedies = [
        _REJECTED[each.rejection][1].format(nodes=_nodes(each))
        for each in reversed(found.unsuited)
        if _is_down(each) or (has_none and found.status is PodStatus.NO_NODE_ACCEPTS)
    ]
    last_resorts: list[str] = []
    for obstacle in found.obstacles:
        if UNMET_AFFINITY in obstacle.lack:
            remedies.append("start a pod that this one's required pod affinity selects")
        for each in obstacle.blockers:
            text = _why_and_remedy(each, found)[1]
            text += "; --require-group refuses such pods" * (each.group == DEFAULT)
            (last_resorts if each.is_same_workload else remedies).append(text)
    yield from list(dict.fromkeys(remedies + last_resorts))[:_REMEDIES]
    lacks_one_node = found.noun == "pod" and any(each.node for each in found.obstacles)
    if found.status is PodStatus.NO_NODE_ACCEPTS or lacks_one_node:
        yield "add a node that the pod can use"


def unsuited_text(unsuited: Iterable[Unsuited]) -> str:
    return "; ".join(f"{_REJECTED[each.rejection][0]} {_nodes(each)}" for each in unsuited)


def _is_down(unsuited: Unsuited) -> bool:
    return unsuited.rejection in (Rejection.NOT_READY, Rejection.OUT_OF_SERVICE)


def _nodes(unsuited: Unsuited) -> str:
    return listed(unsuited.first, unsuited.count - len(unsuited.first))


def _obstacle(obstacle: Obstacle, found: Findings) -> Iterator[str]:
    full = "the pool" if obstacle.full_group == ROOT else f"group {obstacle.full_group}"
    where = listed([*[f"node {obstacle.node}"] * bool(obstacle.node), *[full] * bool(obstacle.full_group)])
    after = f" after evicting {counted(obstacle.evictable, 'pod')}" if obstacle.evictable else ""
    kept = f". Room there is kept for {listed(obstacle.kept_for)}" * bool(obstacle.kept_for)
    yield f"Room: {where} would {'still ' * bool(after)}lack {amounts_text(obstacle.lack)}{after}{kept}."
    for each in obstacle.blockers[:_BLOCKERS_NAMED]:
        pods = f" in {each.pods} pods" if each.pods > 1 else ""
        why, holds = _why_and_remedy(each, found)[0], amounts_text(each.holds, is_held=True)
        yield f"Stays: {each.owner.name} of group {each.group} has {holds}{pods}: {why}."
    if others := len(obstacle.blockers[_BLOCKERS_NAMED:]):
        yield f"Stays: {counted(others, 'more workload')} there."


def _why_and_remedy(blocker: Blocker, found: Findings) -> list[str]:
    resources = [name for name in blocker.holds if not isinstance(name, Mark)]
    templates = _PROTECTED[blocker.protection]
    if not resources and "{resources}" in templates[1]:
        templates = _BY_MARKS_ALONE
    elif blocker.is_same_workload and blocker.protection is Protection.OWN_GROUP:
        templates = _SAME_WORKLOAD
    elif len(blocker.budgets) > 1:
        templates = _BY_SEVERAL_BUDGETS
    elif found.in_gate_mode and blocker.protection is Protection.DAEMON:
        templates = _NEVER_GATED
    names = {"group": blocker.group, "own": found.path[-1], "owner": blocker.owner.name, "noun": found.noun}
    names["covered_by"] = names["covered"] = blocker.covered_by
    if blocker.covered_by != blocker.group:
        names["covered"] = f"{blocker.covered_by}, which {blocker.group} is under,"
    names["safe_for"] = duration_text(math.ceil(blocker.safe_for))
    names["preemptor"] = "reclaim" if found.noun == "gang" or found.in_gate_mode else "the scheduler"
    return [
        each.format(**names, budgets=listed(blocker.budgets), resources=listed(resources))
        for each in templates
    ]


def amounts_text(amounts: Amounts, is_held: bool = False) -> str:
    parts = (
        (name.as_held if is_held else name.label)
        if isinstance(name, Mark)
        else f"{amount_text(name, amount)} {name}"
        for name, amount in amounts.items()
    )
    return listed(list(dict.fromkeys(parts)))
