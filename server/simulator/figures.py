"""What the replays add up to. The fields are the keys of the JSON output."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from quota.resources import counts_millis
from server.simulator.policy import Policy
from server.simulator.pool import Run
from server.simulator.replay import Outcome
from server.simulator.scenario import Scenario


class Waits(msgspec.Struct, frozen=True):
    """Over the jobs that finished, each with all its time in the queue, that after evictions too."""

    mean: float
    median: float
    p95: float
    """By nearest rank: the least wait that 95% of the jobs stay within."""
    max: float


class GroupFigures(msgspec.Struct, frozen=True):
    jobs: int
    finished: int
    never_ran: int
    evictions: int
    wait_seconds: Waits | None
    """None if no job that asks for something limited has finished."""


class UnfinishedJob(msgspec.Struct, frozen=True):
    name: str
    quota: str
    line: int
    reason: str


class PolicyFigures(GroupFigures, frozen=True):
    policy: Policy
    utilisation: dict[str, float]
    """By resource, from 0 to 1: the part of the pool, over the window, that went to runs that finished."""
    lost_utilisation: dict[str, float]
    """The same for runs that were evicted."""
    lost_resource_seconds: dict[str, float]
    """All that evicted runs used, in the window or after it. cpu is in cores."""
    fragmentation_resource_seconds: dict[str, float] | None
    """The idle room that waiting jobs could have used if it had been on one node. None for one pool."""
    last_finish_seconds: float | None
    groups: dict[str, GroupFigures]
    never_ran_jobs: list[UnfinishedJob]


class Comparison(msgspec.Struct, frozen=True):
    model: str
    notes: list[str]
    capacity: dict[str, str]
    nodes: int | None
    """How many make up the capacity. None for one pool."""
    window_start_seconds: float
    window_end_seconds: float
    reclaim_after_seconds: float
    reserve_after_seconds: float
    half_life_seconds: float | None
    policies: list[PolicyFigures]


def compare(
    scenario: Scenario,
    outcomes: Sequence[Outcome],
    reclaim_after: float,
    reserve_after: float = 600.0,
    half_life: float | None = None,
) -> Comparison:
    return Comparison(
        model=scenario.model,
        notes=scenario.notes,
        capacity=scenario.capacity_with_flavors.to_strings(),
        nodes=len(scenario.nodes.usable) if scenario.nodes else None,
        window_start_seconds=scenario.start / 1000,
        window_end_seconds=scenario.end / 1000,
        reclaim_after_seconds=reclaim_after,
        reserve_after_seconds=reserve_after,
        half_life_seconds=half_life,
        policies=[_policy_figures(scenario, outcome) for outcome in outcomes],
    )


def work(runs: Iterable[Run], resource: str, until: float = math.inf) -> int:
    """Amount times milliseconds."""
    return sum(
        run.total(resource) * int(min(run.end, until) - run.start) for run in runs if run.start < until
    )


def _policy_figures(scenario: Scenario, outcome: Outcome) -> PolicyFigures:
    useful = [run for run in outcome.runs if not run.evicted]
    lost = [run for run in outcome.runs if run.evicted]
    by_group = defaultdict[str, list[Run]](list)
    for run in outcome.runs:
        by_group[run.job.quota].append(run)
    never = Counter(each.job.quota for each in outcome.never_ran)
    return PolicyFigures(
        **msgspec.structs.asdict(_group_figures(outcome.runs, never.total())),
        policy=outcome.policy,
        utilisation=_utilisation(scenario, useful),
        lost_utilisation=_utilisation(scenario, lost),
        lost_resource_seconds={
            resource: _resource_seconds(resource, work(lost, resource))
            for resource in scenario.capacity_with_flavors
        },
        fragmentation_resource_seconds=_fragmentation(scenario, outcome),
        last_finish_seconds=max((run.end / 1000 for run in useful), default=None),
        groups={name: _group_figures(by_group[name], never[name]) for name in sorted({*by_group, *never})},
        never_ran_jobs=[
            UnfinishedJob(job.name, job.quota, job.line, reason) for job, reason, _ in outcome.never_ran
        ],
    )


def _fragmentation(scenario: Scenario, outcome: Outcome) -> dict[str, float] | None:
    if (idle := outcome.fragmentation) is None:
        return None
    return {resource: _resource_seconds(resource, idle.get(resource, 0)) for resource in scenario.capacity}


def _resource_seconds(resource: str, amount_milliseconds: int) -> float:
    return amount_milliseconds / (10**6 if counts_millis(resource) else 1000)


def _utilisation(scenario: Scenario, runs: Sequence[Run]) -> dict[str, float]:
    window = scenario.end - scenario.start
    return {
        resource: round(work(runs, resource, scenario.end) / (amount * window or 1), 6)
        for resource, amount in scenario.capacity_with_flavors.amounts.items()
    }


def _group_figures(runs: Sequence[Run], never_ran: int) -> GroupFigures:
    waited = Counter[int]()
    for run in runs:
        waited[run.job.line] += run.start - run.queued
    finished = [run.job for run in runs if not run.evicted]
    return GroupFigures(
        jobs=len(finished) + never_ran,
        finished=len(finished),
        never_ran=never_ran,
        evictions=len(runs) - len(finished),
        wait_seconds=_waits(sorted(waited[job.line] for job in finished if job.requests)),
    )


def _waits(ordered: Sequence[int]) -> Waits | None:
    if not ordered:
        return None
    p95 = ordered[math.ceil(len(ordered) * 95 / 100) - 1]
    figures = (statistics.fmean(ordered), statistics.median(ordered), p95, ordered[-1])
    return Waits(*(round(milliseconds) / 1000 for milliseconds in figures))
