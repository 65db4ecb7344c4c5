"""The sentences on what would let a pod start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from quota.elastic.explain.findings import (
    Action,
    Findings,
    PodStatus,
    ReclaimStage,
    Remedy,
    Step,
)
from quota.elastic.explain.wording.flavors import flavor_remedies
from quota.elastic.explain.wording.gangs import gang_remedies, still_lacks_room
from quota.elastic.explain.wording.nodes import node_remedies
from quota.elastic.explain.wording.phrases import flavor_names, listed
from quota.elastic.model.decision import Reason
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.spec import DEFAULT
from quota.elastic.specs.readers import GROUP_LABEL, OWN_GROUP_LABEL
from quota.elastic.state.reservation import Kind
from quota.resources import amount_text

_CHANGES = {
    Reason.UNKNOWN_GROUP: "create group {group}, or correct the pod's label {label}",
    Reason.INVALID_GROUP: "correct the QuotaGroup or ElasticQuota of {group}, or of the ancestor at fault",
    Reason.FORBIDDEN_GROUP: "remove the pod's label {label}, or name a group that its namespace may use",
    Reason.NO_GROUP: f"give the pod the label {OWN_GROUP_LABEL}, or have a group claim its namespace",
    Reason.GROUP_REMOVED: "have a group claim the namespace, or wait for --orphan-grace to end",
    Reason.UNKNOWN_NAMESPACE: "if this lasts, let fairweir list and watch namespaces",
    Reason.UNKNOWN_DEVICES: "create what is missing or let fairweir read it, and see the pod's events",
    Reason.TOO_COMPLEX: "shorten that list in the pod",
    Reason.LARGER_THAN_MAX: "make the {noun} smaller",
    Reason.LARGER_THAN_MIN: "make the {noun} smaller",
    Reason.KEPT_FOR_ANOTHER: "wait until the pod that the room was freed for has started, or has run out of time",
    Reason.QUEUED: "wait for the pods that are ahead; this one is tried again when its turn comes",
}
_OF_GANGS = (Reason.INCOMPLETE_GANG, Reason.GANG_BACKS_OFF, Reason.INVALID_GANG)
"""Their remedies depend on the members."""


def remedy_lines(found: Findings, steps_to_evict: Sequence[str]) -> Iterator[str]:
    remedies = [
        *flavor_remedies(found),
        *_by_settings(found, steps_to_evict),
        *gang_remedies(found),
        *_for_quota(found),
        *node_remedies(found),
    ]
    for number, remedy in enumerate(remedies):
        yield f"{'Or' if number else 'Remedy'}: {remedy}."


def _by_settings(found: Findings, steps_to_evict: Sequence[str]) -> Iterator[str]:
    if found.would_backfill:
        yield (
            f"run the server with --backfill, which would start this {found.noun} now "
            "in room that no other pod can use"
        )
    if found.reclaim and found.reclaim.stage is ReclaimStage.POSSIBLE and steps_to_evict:
        yield f"{', and '.join(steps_to_evict)}, which would make room for this {found.noun}"


def _for_quota(found: Findings) -> Iterator[str]:
    if found.status is PodStatus.LARGER_THAN_NODES:
        yield "waiting cannot help; add a larger node, or make the pod smaller"
    if found.status is PodStatus.NO_ROOM:
        yield from (_remedy(found, each) for each in found.remedies)
    if found.status is not PodStatus.REFUSED or found.decision.reason in _OF_GANGS:
        return
    if found.queue and found.queue.own and found.queue.own.awaits_victims:
        yield "wait until the pods that make way for it have gone"
        return
    reason = found.decision.reason
    start = found.expected_start
    is_foreseen = start is not None and start.at is not None
    if reason is Reason.OVER_BUDGET:
        yield "wait for the next period, or raise the budget"
    elif start and is_foreseen and reason not in _CHANGES:
        yield f"wait, as it is expected to start {start.brief(found.now)}"
    for each in found.queue.against if found.queue and reason is Reason.QUEUED else ():
        if each.kind is Kind.HEAD and each.group == found.path[-1] and not _are_siblings(each.pod, found.pod):
            yield (
                f"delete {each.name}, which holds this {found.noun} back, "
                "or submit this one at a higher priority than that"
            )
    yield from (_remedy(found, each) for each in found.remedies)
    if reason in _CHANGES:
        label = OWN_GROUP_LABEL if found.pod.labels.get(OWN_GROUP_LABEL) else GROUP_LABEL
        change = _CHANGES[reason].format(group=found.decision.quota, noun=found.noun, label=label)
        yield f"{change}; waiting cannot help" if reason.never else change
    elif not (found.remedies or is_foreseen or reason is Reason.OVER_BUDGET):
        yield _last_resort(found)


def _are_siblings(one: QuotaPod, other: QuotaPod) -> bool:
    return one.owner is not None and (one.namespace, one.owner) == (other.namespace, other.owner)


def _last_resort(found: Findings) -> str:
    if any(each.limit_kind == "max" for each in found.decision.shortfalls):
        return (
            f"wait for pods of {found.decision.limited_by} to end, or raise its max; "
            "`fairweir what-if` shows what a higher one would start"
        )
    if found.queue and found.queue.is_enforced and found.queue.ahead:
        return _CHANGES[Reason.QUEUED]
    return (
        "wait for other pods to end, or ask an administrator to look at the weights on the group's path "
        "and try a change with `fairweir what-if`"
    )


def _remedy(found: Findings, remedy: Remedy) -> str:
    rest = "" if remedy.sufficient else f"; the {found.noun} may then still have to wait for its share"
    where = f", to run on {flavor_names(remedy.flavors)}" * bool(remedy.flavors)
    if still_lacks_room(found, remedy):
        rest += f"{', and would' if rest else '; the gang would then'} still need room on nodes"
    alike: dict[tuple[Action, str], list[Step]] = {}
    for step in remedy.steps:
        alike.setdefault((step.action, step.group), []).append(step)
    return ", and ".join(_steps(*key, steps) for key, steps in alike.items()) + where + rest


def _steps(action: Action, group: str, steps: Iterable[Step]) -> str:
    amounts = [(step.resource, amount_text(step.resource, step.amount)) for step in steps]
    sizes = listed([f"{amount} {resource}" for resource, amount in amounts])
    limits = listed([f"for {resource} to {amount}" for resource, amount in amounts])
    match action:
        case Action.FREE:
            return f"free {sizes} in {'the default group' if group == DEFAULT else group}"
        case Action.FREE_NON_PREEMPTIBLE:
            return f"free {sizes} of non-preemptible pods in {group}"
        case Action.ADD_CAPACITY:
            return f"add {sizes} to the pool"
        case Action.RAISE_MIN:
            return f"raise {group}'s min {limits}"
        case Action.RAISE_MAX:
            return f"raise --default-max {limits}" if group == DEFAULT else f"raise {group}'s max {limits}"
