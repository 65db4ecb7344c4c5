"""Explains a pod from the live state, a slice at a time."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

from quota.elastic import NotFoundError, pod_from_object
from quota.elastic.explain import wording
from quota.elastic.explain.explainer import Explainer
from quota.elastic.explain.findings import Findings, PodStatus
from quota.elastic.explain.prospects import reclaim_prospects
from quota.elastic.model.pod import PodInfo, PodState
from quota.objects import Pod
from quota.steps import Steps, in_slices
from server.files.errors import one_line
from server.service.budgets import disruption_budgets
from server.service.owners import PodObjects, pod_objects, workload_of
from server.service.settings import ReclaimMode, Settings
from server.service.slices import run_sliced
from server.service.state import State

_FRESH_FOR = 5.0
"""Seconds for which one explainer, and what it remembers of large groups, is used."""
_BRIEF_SEARCH = 50
"""Steps in which to find victims, where many pods are explained at once."""


@dataclass(frozen=True, slots=True)
class Explanation:
    findings: Findings
    headline: str
    lines: list[str]
    """Those under the headline, each as `Label: text`. They are plain text, with no control characters."""


@dataclass(slots=True)
class _Kept:
    objects: PodObjects
    explainer: Explainer | None = None
    fresh_until: float = -math.inf


_kept: WeakKeyDictionary[State, _Kept] = WeakKeyDictionary()


async def explain(state: State, info: PodInfo) -> Explanation:
    """Cheap enough to call for dozens of pods: in a large cluster it may not name reclaim's victims."""
    return await run_sliced(_explain(state, info, _BRIEF_SEARCH))


async def explain_named(state: State, namespace: str, name: str) -> Explanation:
    """In full. With no namespace, a pod that has none or is in `default`."""
    for each in (namespace,) if namespace else ("", "default"):
        if info := await run_sliced(_find(state, each, name)):
            return await run_sliced(_explain(state, info, math.inf))
    raise NotFoundError(f"there is no pod {namespace or 'default'}/{name}")


def reclaim_mode(settings: Settings) -> ReclaimMode:
    """A standalone or shadow server only reports, whatever its flag says."""
    if settings.reclaim is ReclaimMode.ON and not settings.evicts:
        return ReclaimMode.DRY_RUN
    return settings.reclaim


def _recall(state: State) -> Steps[tuple[PodObjects, Explainer]]:
    kept = _kept.get(state) or _kept.setdefault(state, _Kept((yield from pod_objects(state))))
    if kept.explainer is None or time.monotonic() > kept.fresh_until:
        kept.explainer = Explainer(state.books, partial(workload_of, kept.objects))
        kept.fresh_until = time.monotonic() + _FRESH_FOR
    return kept.objects, kept.explainer


def _find(state: State, namespace: str, name: str) -> Steps[PodInfo | None]:
    objects, _ = yield from _recall(state)
    record = objects.pod(namespace, name)
    if record and (info := state.books.pods.infos.get(record.metadata.uid or record.metadata.key)):
        return info
    for infos in in_slices(state.books.pods.in_namespace(namespace)):
        for info in infos:
            if (info.pod.name or info.pod.uid) == name:
                return info
        yield
    return PodInfo(pod_from_object(record), PodState.PENDING, None) if record and record.finished else None


def _explain(state: State, info: PodInfo, patience: float) -> Steps[Explanation]:
    objects, explainer = yield from _recall(state)
    record, settings = objects.pod(info.pod.namespace, info.pod.name), state.settings
    found = yield from explainer.explain(info, _obstacle(state, info, record))
    if found.standing is PodStatus.OTHER_SCHEDULER and record:
        found = replace(found, scheduler=record.spec.scheduler_name)
    if found.standing in (PodStatus.REFUSED, PodStatus.NO_ROOM) and not found.decision.reason.never:
        prospects = reclaim_prospects(
            state.books, state.reclaimer, info, time.time(), disruption_budgets(state), patience
        )
        found = replace(found, reclaim=(yield from prospects))
    lines = wording.details(found, reclaim_mode(settings).value, settings.shadow)
    return Explanation(found, one_line(wording.headline(found)), [one_line(line) for line in lines])


def _obstacle(state: State, info: PodInfo, record: Pod | None) -> PodStatus | None:
    if record and record.finished and info.pod.uid not in state.books.pods.infos:
        return PodStatus.FINISHED
    if info.pod.schedulable:
        return None
    return PodStatus.OTHER_SCHEDULER if record and not record.spec.scheduling_gates else PodStatus.GATED
