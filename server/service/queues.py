"""A group's queue, with what blocks each workload in the words of its explanation."""

from __future__ import annotations

from dataclasses import dataclass

from quota.elastic import QuotaPod
from quota.elastic.engine import ExpectedStart, findings, seen_from_its_namespace, wording
from quota.steps import Steps, in_slices
from server.files.errors import one_line
from server.service.budgets import disruption_budgets
from server.service.slices import run_sliced
from server.service.state import State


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

    @property
    def blocker(self) -> str:
        return blocker(self.found)


@dataclass(frozen=True, slots=True)
class GroupQueue:
    rows: list[WaitingRow]
    total: int
    """How many rows there would be with no limit."""
    length: int
    """Of the group's whole queue, in lone pods and gangs."""


async def waiting_in(state: State, group: str, most: int = 100) -> GroupQueue:
    """Its expected starts are those at hand: see `Starts.current`."""
    return await run_sliced(queue_of(state, group, most))


def queue_of(state: State, group: str, most: int, namespace: str = "") -> Steps[GroupQueue]:
    """With a namespace, it has only that one's workloads, and names no others."""
    _, explainer = yield from state.explainers.current()
    listed, rows = (yield from explainer.waiting(group, namespace, most)), []
    for each in listed.first:
        found = yield from standing(state, each.pod)
        found = seen_from_its_namespace(found) if namespace else found
        is_due = found.status is findings.PodStatus.FITS
        start = ExpectedStart(found.now) if is_due else state.starts.latest().of(each.pod.uid)
        rows.append(
            WaitingRow(each.owner, each.pod, each.position, each.pods, dict(+each.requests), found, start)
        )
        yield
    return GroupQueue(rows, listed.total, listed.length)


def standing(state: State, pod: QuotaPod) -> Steps[findings.Findings]:
    """The cheap part of an explanation: no holders, remedies or victims."""
    objects, explainer = yield from state.explainers.current()
    record = objects.pod(pod.namespace, pod.name)
    return (yield from explainer.explain(pod, record, disruption_budgets(state), 0, brief=True))


def blocker(found: findings.Findings) -> str:
    """The headline, without the pod's name."""
    return one_line(wording.headline(found).removeprefix(f"{found.pod.key} ").removeprefix("is "))


def groups_of(state: State, namespace: str) -> Steps[list[str]]:
    """The namespace's own group, and then the others that its pods are in."""
    view, used = state.engine.view, set[str]()
    for infos in in_slices(view.pods_in(namespace)):
        used.update(each.group for each in infos)
        yield
    home = view.group_of_namespace(namespace)
    return [name for name in (home, *sorted(used - {home})) if name in view.groups]
