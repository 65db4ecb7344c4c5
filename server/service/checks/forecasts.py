"""What applying some objects would come to: first at the API server, then under the elastic quota."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from quota.devices.prediction import DevicePrediction
from quota.elastic import Gang, InvalidError, QuotaPod, pod_from_object
from quota.elastic.engine import (
    FutureGang,
    GangError,
    Lookup,
    Replicas,
    Start,
    UnknownGangError,
    findings,
    future_gang,
    lifetimes,
)
from quota.objects import Pod, ResourceQuota
from quota.objects.pod_sets.table import is_unknown_custom_kind
from quota.objects.workloads import Job
from quota.resourcequota import Ledger, QuotaUsage, quota_usage_in_slices
from quota.resourcequota.dryrun.forecast import DryRun, Forecast
from quota.resourcequota.dryrun.manifest import Manifest
from quota.resourcequota.dryrun.plan import Change, Plan
from quota.resourcequota.dryrun.uncounted import uncounted
from quota.resourcequota.dryrun.volumes import Claims
from quota.resourcequota.lister import namespace_of
from quota.steps import Steps
from server.gates.marks import without_gate
from server.service.checks.plans import ObjectPlanner, plural
from server.service.checks.resource_quotas import OFF, ResourceQuotas
from server.service.checks.stored import Stored
from server.service.state import State

MAX_POD_SETS = 2000
_UNKNOWN_CLAIM = "it is not known whether PersistentVolumeClaim {} will exist"
_OUTDATED = "its pods were checked against the current {}, which these objects change: apply those first"
_MAY_PREEMPT = "kube-scheduler may preempt pods of a lower priority to make room for its pods"


@dataclass
class PodSetOutcome:
    """One pod set of an object, or the object itself if it has none."""

    forecast: Forecast
    group: str = ""
    start: Start | None = None
    """None where no pod reaches the scheduler."""
    why_unaccepted: str = ""
    """What rules out the nodes, where none accepts a member of its gang."""
    gated: bool = False
    bypasses: bool = False
    missing_claims: Sequence[str] = ()
    is_outdated: bool = False
    """Whether `start` rests on groups, Nodes or Namespaces that the same check changes."""


@dataclass
class ObjectOutcome:
    plan: Plan
    unchecked: list[str]
    parts: list[PodSetOutcome] = field(default_factory=list)


class Forecaster:
    """Use a new one for each list of objects."""

    def __init__(self, state: State, quotas: ResourceQuotas, lookup: Lookup) -> None:
        self._lookup = lookup
        self._state, self._quotas, self._lister = state, quotas, quotas.lister
        self._checks_quotas = state.settings.resource_quotas

    def run(
        self, manifests: Sequence[Manifest], stored: Stored
    ) -> Steps[tuple[list[ObjectOutcome], list[str]]]:
        """An outcome for each object, and the warnings."""
        planner, outcomes = ObjectPlanner(self._lister, stored, self._state.engine.view), []
        for position, manifest in enumerate(manifests):
            plan = yield from planner.plan(position, manifest)
            outcomes.append(ObjectOutcome(plan, list(plan.unchecked)))
            yield
        if (count := sum(len(each.plan.expansions) for each in outcomes)) > MAX_POD_SETS:
            raise InvalidError(f"expected at most {MAX_POD_SETS} sets of pods in one check, got {count}")
        in_order = sorted(outcomes, key=lambda each: each.plan.stage)
        usages = yield from self._admit(in_order)
        yield from self._start(in_order)
        return outcomes, list(
            dict.fromkeys([*self._warnings(outcomes), *_quotas_below_their_use(outcomes, usages)])
        )

    def _admit(self, outcomes: list[ObjectOutcome]) -> Steps[Sequence[QuotaUsage]]:
        """Returns the ResourceQuotas as they would then be."""
        usages: list[QuotaUsage] = []
        for namespace in {namespace_of(each.plan.source) for each in outcomes} if self._checks_quotas else ():
            usages += yield from self._quotas.usage_in_steps(namespace)
            yield
        now = datetime.now(UTC)
        ledger = Ledger(usages, now)
        dry_run, classes = DryRun(self._lister, ledger), list(self._state.devices.classes.values())
        for outcome in outcomes:
            yield from dry_run.release(outcome.plan)
        for outcome in outcomes:
            plan, item = outcome.plan, outcome.plan.source
            forecasts = yield from dry_run.apply(plan)
            outcome.parts = [PodSetOutcome(each) for each in forecasts]
            outcome.unchecked += [*self._skipped(plan), *uncounted(plan, ledger.usages, classes)]
            is_refused = any(each.stopped_by for each in forecasts)
            if isinstance(item, ResourceQuota) and self._checks_quotas and not is_refused:
                ledger.add((yield from quota_usage_in_slices(item, self._lister, now)))
            yield
        return ledger.usages

    def _skipped(self, plan: Plan) -> Iterator[str]:
        for each in plan.expansions:
            if not each.ordinals and plan.change is not Change.CREATE:
                continue
            if not self._checks_quotas and namespace_of(plan.source):
                yield OFF
            pod = each.template.spec if each.template else None
            claims = bool(
                each.claim_templates
                or plan.source.kind == "PersistentVolumeClaim"
                or (pod and any(volume.ephemeral for volume in pod.volumes))
            )
            yield from self._quotas.skipped_defaults(namespace_of(plan.source), pod, claims)

    def _start(self, outcomes: list[ObjectOutcome]) -> Steps[None]:
        engine, schedulers = self._state.engine, self._state.settings.scheduler_names
        leaving = [uid for outcome in outcomes for uid in _uids(outcome.plan.leaving)]
        scheduled, batches = [], [Replicas(QuotaPod(str(uuid.uuid4())), 0, leaving=leaving)]
        plans, is_complete = [each.plan for each in outcomes], self._state.cluster is not None
        claims = Claims(self._lister, plans, is_complete)
        devices = DevicePrediction(self._state.devices, (each.source for each in plans))
        for outcome, part in ((each, part) for each in outcomes for part in each.parts):
            yield
            forecast, expansion = part.forecast, part.forecast.expansion
            if (first := next(forecast.pods(), None)) is None:
                continue
            if self._state.settings.options.gates:
                first = without_gate(first)
            pod = replace(pod_from_object(first, schedulers), uid=str(uuid.uuid4()), terminates_at=None)
            if isinstance(outcome.plan.source, Job):
                pod = lifetimes.within(pod, lifetimes.of_job(outcome.plan.source))
            if is_left_out := pod.namespace in self._state.left_out:
                pod = replace(pod, schedulable=False)
            part.group, part.gated = engine.view.group_for(pod), bool(first.spec.scheduling_gates)
            missing = claims.missing(expansion)
            if missing.is_certain:
                part.missing_claims = missing.claims
            else:
                outcome.unchecked += map(_UNKNOWN_CLAIM.format, missing.claims)
            if part.gated or part.missing_claims:
                continue
            count = forecast.accepted - forecast.stranded
            pod, unchecked = yield from devices.applied_to(pod, first, count)
            outcome.unchecked += unchecked
            outcome.unchecked += engine.view.unknown_needs(pod, first.spec)
            if pod.node_name or not pod.schedulable:
                part.bypasses = True
                outcome.unchecked.append(_bypass(expansion.pod_set, first, is_left_out))
            scheduled.append((outcome, part))
            replaced, awaits_old = _uids(expansion.replaced), outcome.plan.awaits_old_pods
            gang, per_gang, joins = self._gang(outcome, forecast, first) or (None, 0, False)
            pod = replace(pod, gang=gang)
            batches.append(Replicas(pod, count, expansion.rollout, replaced, (), awaits_old, per_gang, joins))
        _, *starts = yield from engine.predict_starts(batches)
        changed = " and ".join(sorted({plural(each.source.kind) for each in plans if each.changes_limits}))
        for (outcome, part), start in zip(scheduled, starts, strict=True):
            part.start, part.is_outdated = start, bool(changed)
            if start.unaccepted:
                explainer = engine.explainer(lambda pod: findings.Owner("Pod", pod.key))
                part.why_unaccepted = explainer.why_unaccepted(start.unaccepted)
                yield
            if changed:
                outcome.unchecked.append(_OUTDATED.format(changed))
            if start.may_preempt:
                outcome.unchecked.append(_MAY_PREEMPT)
            outcome.unchecked += filter(None, [start.unchecked])

    def _gang(self, outcome: ObjectOutcome, forecast: Forecast, pod: Pod) -> FutureGang | None:
        settings, item, pod_set = self._state.settings, outcome.plan.source, forecast.expansion.pod_set
        if not settings.options.queue:
            return None
        try:
            return future_gang(settings.gang_reader, item, pod_set, pod, forecast.wanted, self._lookup)
        except UnknownGangError as error:
            outcome.unchecked.append(f"its gang cannot be told: {error}")
            return None
        except GangError as error:
            return FutureGang(Gang(f"{item.kind.lower()}/{item.metadata.name}", problem=str(error)))

    def _warnings(self, outcomes: list[ObjectOutcome]) -> Iterator[str]:
        for outcome in outcomes:
            yield from outcome.unchecked
            item = outcome.plan.source
            title = f"{item.kind} {namespace_of(item)}/{item.metadata.name}"
            for part in outcome.parts:
                if part.start and part.start.refusal and self._state.settings.shadow:
                    yield "the server is in shadow mode, and does not enforce the elastic quota"
                if part.start and part.start.is_guaranteed and not (part.bypasses or part.is_outdated):
                    who = "reclaim" if self._state.settings.evicts else "`--reclaim on`"
                    yield f"a waiting pod of {title} is within its group's min, so {who} may make room for it"
                if part.forecast.is_slowed or (part.start and part.start.is_slowed):
                    yield f"the surge of {title} does not fit, so new pods would wait for old ones to go"
        silent = [each.plan.source for each in outcomes if not each.unchecked]
        if unknown := sorted({item.kind for item in silent if is_unknown_custom_kind(item)}):
            yield f"if objects of these kinds lead to pods, those were not predicted: {', '.join(unknown)}"


def _quotas_below_their_use(outcomes: list[ObjectOutcome], usages: Sequence[QuotaUsage]) -> Iterator[str]:
    changed = {id(each.plan.source) for each in outcomes if each.plan.change is not Change.NONE}
    for usage in usages:
        if id(usage.quota) in changed and (names := usage.used.exceeded(usage.quota.spec.hard)):
            key = f"{namespace_of(usage.quota)}/{usage.quota.metadata.name}"
            what = ", ".join(names)
            yield f"ResourceQuota {key} would be below its use of {what}, so a pod that ends may not be replaced"


def _uids(pods: Sequence[Pod]) -> list[str]:
    return [pod.metadata.uid or pod.metadata.key for pod in pods]


def _bypass(pod_set: str, pod: Pod, is_left_out: bool) -> str:
    cause = (
        "they set nodeName, so no scheduler sees them"
        if pod.spec.node_name
        else "--gate-namespaces does not select their namespace"
        if is_left_out
        else f"their scheduler, {pod.spec.scheduler_name}, does not ask this server"
    )
    return f"its {pod_set}{' ' if pod_set else ''}pods bypass the elastic quota: {cause}"
