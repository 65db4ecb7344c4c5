"""From findings to sentences."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from quota.durations import duration_text
from quota.elastic.explain.findings import (
    HIDDEN,
    Action,
    Findings,
    Holder,
    IdleShare,
    PodStatus,
    Prospect,
    QueuePlace,
    Remedy,
    Reserved,
    Route,
    Share,
    Stage,
    Step,
)
from quota.elastic.explain.flavor_wording import fitting_only, flavor_lines, flavor_remedies
from quota.elastic.explain.gang_wording import gang_lines, gang_remedies, still_lacks_room
from quota.elastic.explain.node_wording import node_lines, node_remedies
from quota.elastic.explain.phrases import counted, flavor_names, listed
from quota.elastic.explain.time_facts import time_lines
from quota.elastic.model.decision import Decision, Reason, Shortfall, is_for_unlent
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.spec import DEFAULT, ROOT
from quota.elastic.specs.objects import pause_text
from quota.elastic.specs.readers import GROUP_LABEL, OWN_GROUP_LABEL
from quota.elastic.state.reservation import Kind
from quota.resources import amount_text

_NAMED = 3

_HEADLINES = {
    PodStatus.BOUND: "is bound to node {node}",
    PodStatus.HELD: "has passed quota, which is held for it until the scheduler binds it",
    PodStatus.FINISHED: "has finished, and uses no quota",
    PodStatus.TERMINATING: "is being deleted",
    PodStatus.GATED: "waits for its scheduling gates to be removed",
    PodStatus.OTHER_SCHEDULER: "is left to scheduler {scheduler}, which this server does not serve",
    PodStatus.LARGER_THAN_NODES: "is larger than every node in service: it asks for {requests}",
    PodStatus.NO_NODE_ACCEPTS: "takes no share, because no node accepts it",
    PodStatus.NO_ROOM: "fits its quota, but no node has room for it",
    PodStatus.FITS: "fits its quota. If it stays pending, see the scheduler's events for it",
}
_IN_GATE_MODE = _HEADLINES | {
    PodStatus.HELD: "has been released to scheduler {scheduler}, and holds its quota. "
    "If it stays pending, see its events; if it has none, check that this scheduler runs",
    PodStatus.GATED: "waits for other scheduling gates, and joins the queue once only fairweir's is left",
    PodStatus.OTHER_SCHEDULER: "was not created with fairweir's gate, so it counts only once it is bound",
    PodStatus.FITS: "fits its quota",
}
_ROUTES = {
    Route.LABEL: "which the pod names",
    Route.NAMESPACE_NAME: "which is named after the pod's namespace",
    Route.NAMESPACE_CLAIM: "which claims namespace {namespace}",
    Route.UNCLAIMED: "as the pod names no group and none claims its namespace",
    Route.UNKNOWN_LABEL: "as the group that the pod names, {label}, does not exist",
    Route.FORBIDDEN_LABEL: "as namespace {namespace} may not use the group that the pod names, {label}",
}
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
_RESERVED_AS = {
    Kind.HOLD: "has passed quota and is being bound",
    Kind.TURN: "has its turn",
    Kind.HEAD: "is the head of {group}'s queue",
    Kind.RECLAIM: "reclaim has nominated",
    Kind.PREEMPTION: "the scheduler has nominated",
    Kind.VACANCY: "runs and has lost a member. It is kept for up to {seconds}s more",
}


def headline(found: Findings) -> str:
    pod, decision = found.pod, found.decision
    if found.status is PodStatus.REFUSED:
        return f"{pod.key} is refused: {decision.message}."
    if found.gang and found.gang.needs and found.status is PodStatus.NO_ROOM:
        return f"{pod.key} waits with gang {found.gang.key}, which {found.gang.needs.sentence}."
    if found.status is PodStatus.NO_ROOM and (flavors := fitting_only(found)):
        return f"{pod.key} fits its quota only on {flavors}, where no node has room for it."
    text = (_IN_GATE_MODE if found.in_gate_mode else _HEADLINES)[found.status].format(
        node=pod.node_name, scheduler=found.scheduler, requests=pod.requests
    )
    return f"{pod.key} {text}."


def details(
    found: Findings, reclaim_mode: str, shadow: bool, paused_by: str = "", in_cluster: bool = True
) -> Iterator[str]:
    """The lines under the headline. `reclaim_mode` is `on`, `dry-run` or `off`."""
    pod, decision, noun = found.pod, found.decision, found.noun
    pause = paused_by and pause_text(paused_by)
    is_paused = bool(pause) and reclaim_mode == "on"
    route = _ROUTES[found.route].format(namespace=pod.namespace, label=pod.quota)
    yield f"Group: {' > '.join(found.path)}, {route}."
    yield from gang_lines(found, pause if in_cluster and not shadow else "this server evicts nothing")
    if found.guaranteed_by:
        only = f" for {listed(found.guaranteed_for)}" if found.guaranteed_for else ""
        yield f"Min: the {noun} is within {found.guaranteed_by}'s effective min{only}."
    yield from flavor_lines(found, partial(_limits, noun=noun))
    if found.status is PodStatus.REFUSED:
        yield from (
            f"Limit: {each}." for each in _limits(decision, noun) if not (found.by_flavor and found.flavors)
        )
    elif decision.reason in (Reason.GANG_NO_ROOM, Reason.GANG_TOO_LARGE):
        if found.queue is None:
            yield f"Room: {decision.detail}."
    elif decision.reason is not Reason.FITS:
        yield f"Quota: {decision.message}."
    elif found.status in (PodStatus.GATED, PodStatus.OTHER_SCHEDULER, PodStatus.LARGER_THAN_NODES):
        yield "Quota: it is not the cause, and would admit the pod now."
    # One resource tells the story. The findings have them all.
    kinds = {each.resource: each.limit_kind for each in decision.shortfalls}
    shared = [
        each.resource
        for each in found.shares
        if kinds[each.resource] not in ("min", "budget") and _is_short(each)
    ]
    yield from (f"Runtime: {_share(each)}." for each in found.shares if each.resource in shared[:1])
    yield from time_lines(found)
    for short in decision.shortfalls if decision.reason is Reason.OVER_RUNTIME else ():
        if short.resource in found.by_plain_min:
            left = f"{amount_text(short.resource, short.limit)} {short.resource}"
            yield f"Runtime: other groups' mins for that flavor leave {decision.limited_by} {left}."
    yield from (
        f"Held: {_holder(each)}." for each in found.holders if each.resource == found.holders[0].resource
    )
    yield from (f"Idle: {_idle(each)}." for each in found.idle_shares)
    yield from node_lines(found)
    remedies = [
        *flavor_remedies(found),
        *_by_flags(found, reclaim_mode),
        *gang_remedies(found),
        *_remedies(found),
        *node_remedies(found),
    ]
    for number, remedy in enumerate(remedies):
        yield f"{'Or' if number else 'Remedy'}: {remedy}."
    if found.queue:
        yield from _queue(found.queue, found.path[-1], noun)
    if found.expected_start:
        yield f"Start: {found.expected_start.sentence(found.now)}."
    if found.reclaim:
        yield f"Reclaim: {_reclaim(found.reclaim, 'paused' if is_paused else reclaim_mode, noun)}."
    if found.doubt and reclaim_mode != "off":
        yield f"Reclaim: nothing is evicted for this {noun} while {found.doubt}."
    if is_paused and found.reclaim:
        yield f"Paused: nothing is evicted while {pause}."
    if shadow and not decision.fits:
        yield "Shadow: this server only reports refusals, and lets the pod through."


def _limits(decision: Decision, noun: str) -> list[str]:
    return [_limit(decision, each, noun) for each in decision.outgrown or decision.shortfalls]


def _limit(decision: Decision, short: Shortfall, noun: str) -> str:
    group, resource = decision.limited_by, short.resource
    asked, used, limit = (amount_text(resource, each) for each in (short.requested, short.used, short.limit))
    if decision.outgrown:
        return f"the {noun} alone asks for {asked} {resource}, and {group}'s {short.limit_kind} is {limit}"
    if decision.reason in (Reason.KEPT_FOR_ANOTHER, Reason.QUEUED):
        whose = "the cluster" if group == ROOT else group
        kind = "effective min" if short.limit_kind == "budget" else short.limit_kind
        taken = f"{whose}'s {kind} is {limit} {resource}, use and reservations come to {used}"
    elif short.limit_kind == "budget":
        taken = f"{group} uses {used} {resource} against an effective min of {limit}"
    elif is_for_unlent(decision):
        whose = "the cluster" if group == ROOT else group
        taken = f"{whose}'s {short.limit_kind} is {limit} {resource}, {used} are in use or not lent"
    elif short.limit_kind == "min":
        taken = f"{group}'s non-preemptible pods use {used} of its min of {limit} {resource}"
    else:
        taken = f"{group} uses {used} {resource} against a {short.limit_kind} of {limit}"
    return f"{taken}, and the {noun} asks for {asked}"


def _is_short(share: Share) -> bool:
    """Whether sharing, and not its max, keeps the group below its request."""
    return share.runtime < share.request and share.runtime != share.max


def _share(share: Share) -> str:
    text = partial(amount_text, share.resource)
    source = "the pool's" if share.parent == ROOT else f"{share.parent}'s"
    total = "unlimited" if share.parent_runtime is None else text(share.parent_runtime)
    gets = (
        f"{share.group} asks for {text(share.request)} and gets {text(share.runtime)} "
        f"of {source} {total} {share.resource}"
    )
    if share.runtime >= share.request:
        return gets
    base = f"its min of {text(share.min)}"
    if share.guarantee < share.min:
        base += (
            f" is scaled to {text(share.guarantee)}, as guarantees total {text(share.total_min)} "
            f"against {total}"
        )
    elif share.guarantee > share.min:
        base = f"the {text(share.guarantee)} that its use guarantees"
    if (borrowed := share.runtime - share.guarantee) > 0:
        base += f", plus {text(borrowed)} borrowed at weight {text(share.weight)}"
    elif share.runtime != share.max and share.guarantee >= share.min:
        base += ", and no spare falls to it" if share.weight else ", and a weight of 0 cannot borrow"
    return f"{gets}: {base}{', which reaches its max' if share.runtime == share.max else ''}"


def _holder(holder: Holder) -> str:
    text = partial(amount_text, holder.resource)
    over = f", {text(holder.over_runtime)} over its runtime" if holder.over_runtime else ""
    workloads = [
        f"{each.owner.name}: {text(each.used)}" + (f" in {each.pods} pods" if each.pods > 1 else "")
        for each in holder.workloads
    ]
    those = f" ({listed(workloads, holder.other_workloads)})" if workloads else ""
    dead = (
        f". Of that, {text(holder.on_dead_nodes)} is on nodes that are not ready"
        if holder.on_dead_nodes
        else ""
    )
    return f"{holder.group} uses {text(holder.used)} {holder.resource}{over}{those}{dead}"


def _idle(share: IdleShare) -> str:
    amount = f"{amount_text(share.resource, share.amount)} {share.resource}"
    if share.is_for_waiting_pods:
        return f"{share.group}'s waiting pods hold a share of {amount} that they do not use"
    limit = share.lending_limit
    why = "" if limit is None else f", as its lendingLimit is {amount_text(share.resource, limit)}"
    return f"{share.group} does not lend {amount} of its min{why}"


def _by_flags(found: Findings, reclaim_mode: str) -> Iterator[str]:
    if found.would_backfill:
        yield f"run the server with --backfill, which would start this {found.noun} now in room that no other can use"
    if found.reclaim and found.reclaim.stage is Stage.POSSIBLE and reclaim_mode != "on":
        yield f"run the server in a cluster with --reclaim=on, which would make room for this {found.noun}"


def _remedies(found: Findings) -> Iterator[str]:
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


def _queue(place: QueuePlace, group: str, noun: str) -> Iterator[str]:
    if not place.is_enforced:
        if place.ahead:
            yield f"Queue: {counted(place.ahead, 'waiting pod')} of this group would be tried first."
    elif place.backs_off_for is not None:
        yield (
            f"Queue: it missed its turn, and is back in the queue in {math.ceil(place.backs_off_for)}s. "
            "The scheduler's events for it say why it did not start."
        )
    else:
        names = place.first_ahead
        behind = f", behind {listed(names, place.ahead - len(names))}" if names else ""
        yield f"Queue: it is number {place.ahead + 1} of {place.waiting} in {group}'s queue{behind}."
    if place.yields_to_services:
        yield "Kept: nothing, as pods with restartPolicy Always leave too little for this one, and did not end."
    if place.own:
        yield f"Kept: {_reserved(place.own, f'this {noun}')}{_reach(place.own, place.overdue_in)}."
    yield from (f"Kept: {_reserved(each, each.name)}{_idle_for(each)}." for each in place.against)


def _idle_for(reserved: Reserved) -> str:
    if reserved.idle_for is None:
        return ""
    most = duration_text(math.floor(reserved.idle_for))
    return (
        f". A pod may use it meanwhile if its activeDeadlineSeconds and grace period come to at most {most}"
    )


def _reserved(reserved: Reserved, name: str) -> str:
    why = _RESERVED_AS[reserved.kind].format(
        group=reserved.group, seconds=math.ceil(reserved.vacant_for or 0)
    )
    return f"{reserved.requests.without_zeros() or 'a place'}{_on(reserved.nodes)} for {name}, which {why}"


def _on(nodes: Sequence[str]) -> str:
    return f" on node{'s' * (len(nodes) > 1)} {_first_few(nodes)}" if nodes else ""


def _first_few(names: Sequence[str]) -> str:
    return listed(names[:_NAMED], len(names[_NAMED:]))


def _reach(own: Reserved, overdue_in: float | None) -> str:
    """Whom a head holds back."""
    if own.kind is not Kind.HEAD:
        return ""
    if overdue_in is not None:
        later = f", and in {math.ceil(overdue_in)}s from the rest too" if overdue_in < math.inf else ""
        return f". What is freed is kept from the group's lower priorities{later}"
    return f". What is freed is kept from the pods behind it{', in every group' * own.blocks_other_groups}"


def _reclaim(reclaim: Prospect, mode: str, noun: str) -> str:
    gangs = Counter(reclaim.broken_gangs.values())
    names = [f"all of gang {key} ({counted(pods, 'pod')})" for key, pods in gangs.items()]
    names += [pod.key for pod in reclaim.victims if pod.uid not in reclaim.broken_gangs]
    if hidden := names.count(HIDDEN):
        names = [f"{counted(hidden, 'pod')} of other namespaces", *(each for each in names if each != HIDDEN)]
    where, victims = _on(reclaim.nodes), _first_few(names)
    if any(reclaim.flavors):
        where += f" ({flavor_names(reclaim.flavors)})" if where else f" on {flavor_names(reclaim.flavors)}"
    if reclaim.stage is Stage.NOMINATED:
        return f"room{where} is kept for this {noun}" + (
            f", which waits for {victims} to go" if names else ""
        )
    if reclaim.stage is Stage.LEAVING:
        return f"none is needed, as pods that are terminating will make room{where}"
    if reclaim.stage is Stage.NO_VICTIMS:
        return f"the {noun} may claim room, but the pods that are in its way have to stay"
    purpose = f", to make room{where}" if where and (gangs or noun == "gang") else where
    action = f"evict {victims}{purpose}" if names else "look for pods to evict for this one"
    if mode != "on":
        return (
            f"it {'only reports on this server' if mode == 'dry-run' else f'is {mode}'}, but would {action}"
        )
    if reclaim.is_paused:
        action += ". It pauses because pods like this one keep evicting others and being evicted in turn"
    if reclaim.due_in is None:
        return f"once the {noun} has been blocked for --reclaim-after, it will {action}"
    return f"it is due {f'in {math.ceil(reclaim.due_in)}s' if reclaim.due_in else 'now'}, and will {action}"
