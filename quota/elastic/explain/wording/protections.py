"""Why a pod that is in the way may not be evicted, and what would change that. Each entry has those two sentences."""

from __future__ import annotations

import math

from quota.durations import duration_text
from quota.elastic.explain.findings import Blocker, Findings
from quota.elastic.explain.wording.phrases import amounts_text, listed
from quota.elastic.model.spec import BUILT_IN
from quota.elastic.model.ties import Mark
from quota.elastic.reclaim.plan import Protection
from quota.elastic.specs.readers import PREEMPTIBLE_LABEL

_RAISE_MIN = "raise {own}'s min for {resources} until it covers this {noun}"
_PROTECTED = {
    Protection.WITHIN_MIN: (
        "{covered} {has} no more than {min}",
        "keep {group}'s pods off the nodes that {own} needs, or lower {covered_by}'s min for {min_for}",
    ),
    Protection.WITHIN_ANOTHER_MIN: (
        "{own}'s effective min does not cover this {noun}'s {resources}, so this {noun} has no claim to it",
        "count {resources} in {own}'s quota, with a min that covers this {noun}",
    ),
    Protection.WITHIN_RUNTIME: (
        "{covered} is within its runtime, and {own}'s effective min does not cover this {noun}'s {resources}",
        _RAISE_MIN,
    ),
    Protection.BY_HISTORY: (
        "{group} is above its runtime only because of --half-life, which evicts nothing",
        _RAISE_MIN,
    ),
    Protection.WOULD_RETURN: (
        "after the other evictions, {group} or an ancestor would be within its min, and would reclaim the room",
        _RAISE_MIN,
    ),
    Protection.CLAIMANT_OVER_RUNTIME: (
        "this {noun} is beyond {own}'s runtime, and so may displace only pods of {own}",
        _RAISE_MIN,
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
        "move {owner} into a quota group",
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
        "evicting it would also end pods that it owns or shares devices with, and those may not be evicted",
        "end {owner}",
    ),
    Protection.GANG: (
        "its whole gang would have to go, but the gang is just starting or has a pod that may not be evicted",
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
    "on that node, {group} borrows no resource that this {noun} is guaranteed",
    "move {owner} to another node",
)
_SAME_WORKLOAD = (
    "it is this {noun}'s own workload",
    "wait for the running pods of {owner} to end, or run fewer of them at once",
)
_NOT_ENFORCED = (
    "quota is not enforced in {namespace}, so its pods are never evicted",
    "enforce quota in {namespace}, so that the pods which borrow there can be evicted",
)
_WHY_UNSCALED = "which counts while a group is invalid or a namespace has just lost its group"
_BY_SEVERAL_BUDGETS = (
    "Kubernetes evicts no pod that several PodDisruptionBudgets select, as {budgets} do",
    "let only one of {budgets} select the pods of {owner}",
)


def why_and_remedy(blocker: Blocker, found: Findings) -> list[str]:
    resources = [name for name in blocker.holds if not isinstance(name, Mark)]
    templates = _PROTECTED[blocker.protection]
    if not resources and "{resources}" in templates[1]:
        templates = _BY_MARKS_ALONE
    elif blocker.is_same_workload and blocker.protection is Protection.OWN_GROUP:
        templates = _SAME_WORKLOAD
    elif len(blocker.budgets) > 1:
        templates = _BY_SEVERAL_BUDGETS
    elif blocker.is_unenforced:
        # Enforcing its namespace would not make a pod of a built-in group evictable.
        templates = _PROTECTED[Protection.OUTSIDE_SHARING] if blocker.group in BUILT_IN else _NOT_ENFORCED
    names = {"group": blocker.group, "own": found.path[-1], "owner": blocker.owner.name, "noun": found.noun}
    names |= _cover_words(blocker, resources)
    namespace, is_shown, _ = blocker.owner.key.partition("/")
    names["namespace"] = f"namespace {namespace}" if is_shown else "that workload's namespace"
    names["safe_for"] = duration_text(math.ceil(blocker.safe_for))
    names["preemptor"] = "reclaim" if found.noun == "gang" or found.in_gate_mode else "the scheduler"
    return [
        each.format(**names, budgets=listed(blocker.budgets), resources=listed(resources))
        for each in templates
    ]


def _cover_words(blocker: Blocker, resources: list[str]) -> dict[str, str]:
    cover, mins = blocker.cover, dict(blocker.cover.mins)
    if cover.is_unscaled:
        least = f"its full min of {amounts_text(mins)}, {_WHY_UNSCALED}"
    elif mins:
        least = f"its effective min of {amounts_text(mins)}"
    else:
        # An ancestor of the waiting pod's group has only what its children's mins leave of its own.
        least = "its min leaves for such pods"
    return {
        "covered_by": cover.group,
        "covered": cover.group + f", which {blocker.group} is under," * (cover.group != blocker.group),
        "has": "would be left with" if cover.is_after_losses else "has",
        "min": least,
        "min_for": listed(list(mins) or resources or ["what they use"]),
    }
