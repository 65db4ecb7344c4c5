"""What applying some objects would come to: first at the API server, then under the elastic quota."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from quota.elastic import pod_from_object
from quota.elastic.engine import Replicas, Start
from quota.objects import ElasticQuota, Node, Object, ResourceQuota
from quota.objects.kinds import DAEMON_SETS, find_kind
from quota.resourcequota import Ledger, QuotaUsage, quota_usage_in_slices
from quota.resourcequota.dryrun.expansion import Expansion, expand
from quota.resourcequota.dryrun.forecast import DryRun, Forecast, served_as
from quota.resourcequota.lister import namespace_of
from quota.steps import Steps, in_slices
from server.service.resource_quotas import OFF, ResourceQuotas
from server.service.state import State


@dataclass
class Outcome:
    item: Object
    forecast: Forecast | None
    """None for an object that exists already."""
    group: str = ""
    start: Start | None = None
    """None where no pod reaches the scheduler."""
    gated: bool = False


class Forecaster:
    """For one run over one list of objects."""

    def __init__(self, state: State, quotas: ResourceQuotas) -> None:
        self._state, self._quotas, self._lister = state, quotas, quotas.lister
        self._checks_quotas = state.settings.resource_quotas
        self._names: dict[tuple[str, str], set[str]] = {}
        """By resource and namespace: the objects that exist, or would by now."""
        self._warnings: list[str] = [] if self._checks_quotas else [OFF]

    def run(self, items: Sequence[Object]) -> Steps[tuple[list[Outcome], list[str]]]:
        """An outcome for each object, and warnings of what they leave out."""
        usages: list[QuotaUsage] = []
        for namespace in set(map(namespace_of, items)) if self._checks_quotas else ():
            usages += yield from self._quotas.usage_in_steps(namespace)
            yield
        now = datetime.now(UTC)
        ledger = Ledger(usages, now)
        dry_run, outcomes = DryRun(self._lister, ledger), []
        for item in items:
            plan = expand(item)
            if (yield from self._exists(plan)):
                dry_run.assume(item)
                forecast = None
            else:
                forecast = yield from dry_run.apply_in_slices(item)
                self._warn_about(plan)
            if (
                isinstance(item, ResourceQuota)
                and self._checks_quotas
                and not (forecast and forecast.stopped_by)
            ):
                ledger.add((yield from quota_usage_in_slices(item, self._lister, now)))
            if isinstance(item, ElasticQuota | Node):
                self._warnings.append(f"the effect of {item.kind}s is not predicted: see `fairweir what-if`")
            outcomes.append(Outcome(item, forecast))
            yield
        yield from self._start(outcomes)
        return outcomes, list(dict.fromkeys(self._warnings))

    def _exists(self, plan: Expansion) -> Steps[bool]:
        item = plan.source
        key = served_as(item, self._lister), namespace_of(item)
        if key not in self._names:
            names = self._names[key] = set()
            # Any other kind that is unknown here is either not counted, or refused as unknown.
            if plan.template and (reason := self._lister.why_unknown(*key)):
                self._warnings.append(f"each {item.kind} is taken to be new: {reason}")
            for part in in_slices(self._lister.objects(*key) or ()):
                names.update(each.metadata.name for each in part)
                yield
        exists = item.metadata.name in self._names[key]
        if item.metadata.name:
            self._names[key].add(item.metadata.name)
        return exists

    def _warn_about(self, plan: Expansion) -> None:
        item, pod = plan.source, plan.template.spec if plan.template else None
        claims = bool(
            plan.claim_templates
            or item.kind == "PersistentVolumeClaim"
            or (pod and any(volume.ephemeral for volume in pod.volumes))
        )
        self._warnings += self._quotas.skipped_defaults(namespace_of(item), pod, claims)
        if find_kind(item.api_version, item.kind) is DAEMON_SETS:
            self._warnings.append("a DaemonSet's pods are not predicted")

    def _start(self, outcomes: list[Outcome]) -> Steps[None]:
        engine, settings = self._state.engine, self._state.settings
        scheduled, batches = [], []
        for outcome in outcomes:
            yield
            if outcome.forecast is None or (first := next(outcome.forecast.pods(), None)) is None:
                continue
            pod = pod_from_object(first, settings.scheduler_names)
            outcome.group = engine.view.group_for(pod)
            outcome.gated = bool(first.spec.scheduling_gates)
            if not outcome.gated:
                count = outcome.forecast.accepted - outcome.forecast.stranded
                scheduled.append(outcome)
                batches.append(Replicas(replace(pod, uid=str(uuid.uuid4()), terminates_at=None), count))
        for outcome, start in zip(scheduled, (yield from engine.predict_starts(batches)), strict=True):
            outcome.start = start
            if start.refusal and settings.shadow:
                self._warnings.append("the server is in shadow mode, and does not enforce the elastic quota")
