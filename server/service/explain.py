"""Explains a pod from the live state, a slice at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from quota.elastic import NotFoundError, QuotaPod, pod_from_object
from quota.elastic.engine import findings, lifetimes, seen_from_its_namespace, wording
from quota.objects.kinds import PODS
from quota.steps import Steps, in_slices
from server.files.errors import one_line
from server.service.disruption_budgets import disruption_budgets
from server.service.settings import ReclaimMode, Settings
from server.service.slices import run_sliced
from server.service.state import State
from server.service.workloads import WorkloadPods, find_workload, spelling_hint

_BRIEF_SEARCH = 50
"""Steps in which to find victims, where many pods are explained at once."""
_TENANT_SEARCH = 2000
"""The same for a tenant, whom other tenants wait for."""


@dataclass(frozen=True, slots=True)
class Explanation:
    found: findings.Findings
    headline: str
    lines: list[str]
    """Those under the headline, each as `Label: text`. They are plain text, with no control characters."""
    workload: WorkloadPods | None = None


async def explain(state: State, pod: QuotaPod) -> Explanation:
    """Cheap enough to call for dozens of pods: in a large cluster it may not name reclaim's victims."""
    return await run_sliced(_explain(state, pod, _BRIEF_SEARCH))


async def explain_workload(
    state: State, namespace: str, kind: str, name: str, for_tenant: bool = False
) -> Explanation:
    """Explain the workload's pod that is first in the queue."""
    workload = await run_sliced(find_workload(state, namespace or "default", kind, name))
    explanation = await _in_full(state, workload.pod, for_tenant)
    return replace(explanation, lines=[one_line(workload.line), *explanation.lines], workload=workload)


async def explain_named(state: State, namespace: str, name: str, for_tenant: bool = False) -> Explanation:
    """Explain a pod in full. With no namespace, it is looked for in none and then in `default`.

    With `for_tenant`, the explanation names no pod or workload of another namespace.
    """
    for each in (namespace,) if namespace else ("", "default"):
        if pod := await run_sliced(_find(state, each, name)):
            return await _in_full(state, pod, for_tenant)
    namespace = namespace or "default"
    if state.cluster and (why := state.cluster.cache.why_unreadable(PODS, namespace, name)):
        raise NotFoundError(f"pod {namespace}/{name} cannot be read, so it is refused and not counted: {why}")
    hint = await run_sliced(spelling_hint(state, namespace, name))
    raise NotFoundError(f"there is no pod {namespace}/{name}{hint}")


def reclaim_mode(settings: Settings) -> ReclaimMode:
    """A standalone or shadow server only reports, whatever its flag says."""
    if settings.reclaim is ReclaimMode.ON and not settings.evicts:
        return ReclaimMode.DRY_RUN
    return settings.reclaim


async def _in_full(state: State, pod: QuotaPod, for_tenant: bool) -> Explanation:
    return await run_sliced(_explain(state, pod, _TENANT_SEARCH if for_tenant else math.inf, for_tenant))


def _find(state: State, namespace: str, name: str) -> Steps[QuotaPod | None]:
    objects, _ = yield from state.explainers.current()
    view, record = state.engine.view, objects.pod(namespace, name)
    if record and (known := view.pods.get(record.metadata.uid or record.metadata.key)):
        return known.pod
    for some in in_slices(view.pods_in(namespace)):
        for each in some:
            if (each.pod.name or each.pod.uid) == name:
                return each.pod
        yield
    return pod_from_object(record) if record and record.finished else None


def _explain(state: State, pod: QuotaPod, patience: float, for_tenant: bool = False) -> Steps[Explanation]:
    objects, explainer = yield from state.explainers.current()
    record, settings = objects.pod(pod.namespace, pod.name), state.settings
    found = yield from explainer.explain(pod, record, disruption_budgets(state), patience)
    if found.queue and found.queue.is_enforced and found.status is not findings.PodStatus.FITS:
        found = replace(found, expected_start=state.starts.of(pod.uid))
    if for_tenant:
        found = seen_from_its_namespace(found)
    mode, paused_by = reclaim_mode(settings).value, state.engine.quota_objects.paused_by
    lines = list(wording.details(found, mode, settings.shadow, paused_by, settings.in_cluster))
    if problem := record and lifetimes.problem_of(record.metadata):
        lines.append(f"Ignored: {problem}.")
    return Explanation(found, one_line(wording.headline(found)), [one_line(line) for line in lines])
