"""A group's queue, with what blocks each workload in the words of its explanation."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from quota.elastic import QuotaPod, Reason
from quota.elastic.engine import ExpectedStart, StartReason, findings, seen_from_its_namespace, wording
from quota.steps import Steps, in_slices
from server.files.errors import one_line
from server.service.disruption_budgets import disruption_budgets
from server.service.slices import run_sliced
from server.service.state import State
from server.service.waiting_counts import count_by_group

IsWanted = Callable[[findings.Owner], bool]


@dataclass(frozen=True, slots=True)
class WaitingRow:
    owner: findings.Owner
    pod: QuotaPod
    """The one that is first in line."""
    position: int
    """From 1. It is 0 if none of its pods is in line."""
    pods: int
    requests: dict[str, int]
    found: findings.Findings
    """Only as much as the headline needs."""
    start: ExpectedStart
    is_hopeless: bool
    """Waiting cannot help: the pod, a quota or the nodes have to change."""

    @property
    def headline(self) -> str:
        return short_headline(self.found)

    @property
    def start_text(self) -> str:
        return "never" if self.is_hopeless else self.start.brief(self.found.now)


@dataclass(frozen=True, slots=True)
class GroupQueue:
    rows: list[WaitingRow]
    total: int
    """How many rows there would be with no limit."""
    length: int
    """Of the group's whole queue, in lone pods and gangs."""


async def waiting_in(state: State, group: str, most: int = 100) -> GroupQueue:
    """It does not wait for expected starts. To have fresh ones, await `Starts.current` first."""
    return await run_sliced(queue_of(state, group, most))


def queue_of(
    state: State,
    group: str,
    most: int,
    namespace: str = "",
    for_tenant: bool = False,
    is_wanted: IsWanted | None = None,
) -> Steps[GroupQueue]:
    """With a namespace, only its workloads are listed. With `for_tenant`, their headlines name no others."""
    _, explainer = yield from state.explainers.current()
    listed, rows = (yield from explainer.waiting(group, namespace, most, is_wanted)), []
    for each in listed.first:
        found = yield from brief_findings(state, each.pod)
        found = seen_from_its_namespace(found) if for_tenant else found
        start = _start(state, found)
        requests, is_hopeless = dict(+each.requests), start.at is None and _is_hopeless(state, found)
        rows.append(
            WaitingRow(each.owner, each.pod, each.position, each.pods, requests, found, start, is_hopeless)
        )
        yield
    return GroupQueue(rows, listed.total, listed.length)


def _start(state: State, found: findings.Findings) -> ExpectedStart:
    if found.status is findings.PodStatus.FITS:
        return ExpectedStart(found.now)
    start = state.starts.of(found.pod.uid)
    if found.decision.reason.never and start.why in (StartReason.NO_DURATION, StartReason.NOTHING_STATED):
        return ExpectedStart(None, StartReason.NOT_BY_WAITING)
    return start


def _is_hopeless(state: State, found: findings.Findings) -> bool:
    reason = found.decision.reason
    if found.status is findings.PodStatus.LARGER_THAN_NODES:
        return True
    is_judged = found.status in (findings.PodStatus.REFUSED, findings.PodStatus.NO_ROOM)
    return is_judged and not state.settings.shadow and (reason.never or reason is Reason.GANG_TOO_LARGE)


def workload_counts(state: State, group: str, namespace: str) -> Steps[tuple[Counter[str], int]]:
    """How many workloads wait, by namespace, and the length of the group's whole queue. None is explained."""
    _, explainer = yield from state.explainers.current()
    listed, counts = (yield from explainer.waiting(group, namespace, sys.maxsize)), Counter[str]()
    for some in in_slices(listed.first):
        counts.update(each.pod.namespace for each in some)
        yield
    return counts, listed.length


def brief_findings(state: State, pod: QuotaPod) -> Steps[findings.Findings]:
    """The cheap part of an explanation: no holders, remedies or victims."""
    objects, explainer = yield from state.explainers.current()
    record = objects.pod(pod.namespace, pod.name)
    return (yield from explainer.explain(pod, record, disruption_budgets(state), 0, brief=True))


def short_headline(found: findings.Findings) -> str:
    """The headline, without the pod's name. Only a refusal that waiting cannot end is called one."""
    if found.status is findings.PodStatus.REFUSED and not found.decision.reason.never:
        return one_line(f"waits: {found.decision.message}.")
    return one_line(wording.headline(found).removeprefix(f"{found.pod.key} ").removeprefix("is "))


def groups_with_queues(state: State, namespace: str) -> Steps[list[str]]:
    """The namespace's or, with none, all that have waiting pods."""
    if namespace:
        return (yield from groups_of(state, namespace))
    return sorted((yield from count_by_group(list(state.engine.view.pending.values()))))


def groups_of(state: State, namespace: str) -> Steps[list[str]]:
    """The namespace's own group, and then the others that its pods are in."""
    view, used = state.engine.view, set[str]()
    for infos in in_slices(view.pods_in(namespace)):
        used.update(each.group for each in infos)
        yield
    home = view.group_of_namespace(namespace)
    return [name for name in (home, *sorted(used - {home})) if name in view.groups]
