"""The sentences on a pod's gang, and on drivers and the pods that they create."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from quota.elastic.explain.findings import (
    Action,
    Deadlock,
    Difference,
    Findings,
    GangFacts,
    PodStatus,
    Remedy,
    TakeBack,
    Topic,
    Unable,
)
from quota.elastic.explain.wording.nodes import unsuited_text
from quota.elastic.explain.wording.phrases import amounts_text, counted, listed
from quota.elastic.model.decision import Reason
from quota.elastic.specs.gangs.declaration import LATER_REQUESTS
from quota.resources import ResourceList

_ROLES_NAMED = 4
_TOPICS = {
    Topic.GROUP: "the quota group",
    Topic.SIZE: "the size",
    Topic.TOPOLOGY: "the topology key",
}


def gang_lines(found: Findings, no_take_back: str) -> Iterator[str]:
    """`no_take_back` says why this server takes no gang back now, if that is so."""
    if found.deadlock:
        yield f"Stuck: {_deadlock(found.deadlock, found.path[-1])}."
    if not (gang := found.gang):
        return
    yield f"Gang: {_summary(gang)}."
    if gang.needs and found.status is not PodStatus.NO_ROOM:
        yield f"Gang: it {gang.needs.sentence}."
    if gang.missing:
        roles = [f"{count} of role {role}" for role, count in gang.missing_roles.items()]
        among = f", with {listed(roles[:_ROLES_NAMED], len(roles[_ROLES_NAMED:]))}" * bool(roles)
        yield f"Missing: {counted(gang.missing, 'pod')}{among}."
    yield from (f"Member: {_difference(each)}." for each in gang.differences)
    yield from (f"Member: {each.pod.key} {_unable(each)}." for each in gang.unable)
    if gang.other_unable:
        yield f"Member: {counted(gang.other_unable, 'more pod')} could not start now either."
    if gang.backs_off_for is not None:
        yield f"Gang: its last start failed, and it is back in the queue in {math.ceil(gang.backs_off_for)}s."
    if gang.take_back:
        yield f"Gang: it is partly bound, {_take_back(gang.take_back, no_take_back)}."
    if gang.later_requests:
        now = amounts_text(gang.set_aside) if gang.set_aside else "nothing more"
        declared = amounts_text(gang.later_requests)
        yield f"Later: this pod declares {declared} for the pods that it will create, and {now} is set aside."
    elif gang.covered:
        yield f"Later: {amounts_text(gang.covered)} of this pod's request comes out of what its driver set aside."


def gang_remedies(found: Findings) -> Iterator[str]:
    gang, decision = found.gang, found.decision
    if found.deadlock:
        value = ResourceList.from_amounts(found.deadlock.later_requests)
        yield (
            "delete drivers until the others' pods fit. To prevent this, have each driver declare its later pods "
            f'in an annotation such as {LATER_REQUESTS}: "{value}"'
        )
    if gang is None or not decision.gang:
        return
    if decision.reason is Reason.INVALID_GANG:
        yield from _for_invalid(gang)
    if gang.missing:
        yield "create the missing pods, or lower the gang's size; their controller's events may say what is wrong"
    if decision.reason is Reason.INCOMPLETE_GANG and not gang.minimum:
        yield "state the gang's size on its pods"
    if lasting := [each.pod.key for each in gang.unable if each.backs_off_for is None]:
        yield f"remove what keeps {listed(lasting)} from starting"
    needs = gang.needs
    if needs and needs.pods_with_room is not None and (short := needs.pods - needs.pods_with_room):
        if needs.topology and not needs.domain:
            yield f"give the nodes the label {needs.topology}, or correct the gang's topology key"
        elif found.status is PodStatus.NO_ROOM:
            where = f" with {'='.join(needs.domain)}" if needs.domain else ""
            kind = f"{needs.flavors[0]} " if len(needs.flavors) == 1 and needs.flavors[0] else ""
            yield f"{'free or add' if needs.nodes else 'add'} {kind}nodes{where} for {short} more of its pods"


def _for_invalid(gang: GangFacts) -> Iterator[str]:
    """A problem may lie in the pods, or in an object that they rest on."""
    if any(each.topic is Topic.PROBLEM for each in gang.differences):
        yield "if an object, a CRD or an RBAC permission is missing, add it; the same pods start once it is there"
        yield "if the mistake is in what the gang's pods state, correct that and create them again"
    else:
        yield "correct what the gang's pods state, and create them again; waiting cannot help"


def still_lacks_room(found: Findings, remedy: Remedy) -> bool:
    """Whether it is certain that the nodes could not take the gang after a remedy that satisfies its quota."""
    needs, gained = found.gang.needs if found.gang else None, Counter[str]()
    for each in found.by_flavor:
        needs = each.needs if each.flavors == remedy.flavors else needs
    if needs is None or needs.pods_with_room in (None, needs.pods):
        return False
    for step in remedy.steps:
        if step.action not in (Action.RAISE_MAX, Action.RAISE_MIN):
            gained[step.resource.partition("@")[0]] += step.amount
    return not gained or any(
        free + amount < needs.requests[name]
        for name, amount in gained.items()
        if (free := needs.free.get(name)) is not None
    )


def _summary(gang: GangFacts) -> str:
    size = f"a minimum of {counted(gang.minimum, 'pod')}" if gang.minimum else "no known minimum"
    where = f", on nodes with {'='.join(gang.domain)}" if gang.domain else ""
    beyond = (
        ". This pod is beyond the minimum, and starts alone once the minimum runs" * gang.is_beyond_minimum
    )
    exist = f"{gang.existing} exist{'s' * (gang.existing == 1)}"
    run = f"{gang.bound or 'none'} run{'s' * (gang.bound <= 1)}"
    if dead := gang.on_dead_nodes:
        nodes = "a node that is" if dead == 1 else "nodes that are"
        run = f"{gang.bound} {'is' if gang.bound == 1 else 'are'} bound"
        where += f". Of those, {dead} {'is' if dead == 1 else 'are'} on {nodes} not ready"
    return f"{gang.key} has {size}; {exist} and {run}{where}{beyond}"


def _difference(difference: Difference) -> str:
    said = [(each.value, listed([each.first_pod], each.pods - 1)) for each in difference.statements]
    role = f" of role {difference.role}" * bool(difference.role)
    others = f"; and {counted(difference.other_values, 'other')}" * bool(difference.other_values)
    if difference.topic is Topic.PROBLEM:
        return "; ".join(f"for {pods}, {problem}" for problem, pods in said) + others
    parts = [f"{value} for {pods}" for value, pods in said]
    return f"{_TOPICS[difference.topic]}{role} is {'; '.join(parts)}{others}"


def _unable(unable: Unable) -> str:
    if unable.refusal:
        return f"could not start even alone: {unable.refusal.message}"
    if not unable.pod.schedulable:
        return "is gated, or left to another scheduler"
    if unable.unsuited is not None:
        return f"could not start even alone: {unsuited_text(unable.unsuited) or 'there are no nodes'}"
    if unable.backs_off_for is not None:
        return f"missed its turn, and backs off for {math.ceil(unable.backs_off_for)}s"
    return "could not start even in an empty cluster: its pod affinity, anti-affinity or host ports leave it no node"


def _take_back(take_back: TakeBack, no_take_back: str) -> str:
    when = f"in {math.ceil(take_back.due_in)}s" if take_back.due_in else "now"
    causes = [no_take_back] * bool(no_take_back)
    if take_back.is_spared:
        causes.append("it is spared while room is kept for its other pods")
    if take_back.budgets:
        causes.append(f"PodDisruptionBudget {listed(take_back.budgets)} does not let all its bound pods go")
    if causes:
        return f"and its bound pods are due to be evicted {when}, but {' and '.join(causes)}"
    return f"and its bound pods are evicted {when}{' unless the rest start first' * bool(take_back.due_in)}"


def _deadlock(deadlock: Deadlock, group: str) -> str:
    drivers = listed(deadlock.first, deadlock.drivers - len(deadlock.first))
    return (
        f"{group} is in a deadlock. The drivers {drivers} hold {amounts_text(deadlock.held)} and wait for the pods "
        "that they have created, of which none fits the group's runtime beside them"
    )
