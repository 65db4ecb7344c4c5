"""What Kubernetes' own controllers do to their pods when a workload is changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from quota.objects.pod import Pod
from quota.objects.pod_resources import pod_requirements
from quota.objects.pod_sets.pod_set import PodSet, UnknownPodsError, count_of, job_count
from quota.objects.rollout import Rollout, deployment_rollout
from quota.objects.workloads import Workload
from quota.resourcequota.dryrun.expansion import split_ordinal
from quota.resourcequota.dryrun.manifest import Manifest
from quota.resourcequota.dryrun.plan import Change, Plan, children, expansion_of
from quota.resourcequota.dryrun.templates import keeps_templates

_HASH = "pod-template-hash"


def controllers_of(pod: Pod) -> list[tuple[str, str]]:
    """By kind and name: the pod's controller and, for a ReplicaSet's, the Deployment that its name shows."""
    owner = pod.metadata.controller
    if owner is None:
        return []
    deployment = owner.name.removesuffix(f"-{pod.metadata.labels.get(_HASH)}")
    has_deployment = owner.kind == "ReplicaSet" and deployment != owner.name
    return [(owner.kind, owner.name), *([("Deployment", deployment)] if has_deployment else [])]


@dataclass(frozen=True)
class _Update:
    item: Workload
    stored: Workload
    is_new_template: bool
    known_pods: Sequence[Pod] | None

    @property
    def replicas(self) -> int:
        """A manifest that gives none leaves them to an autoscaler, or as they are."""
        return count_of("replicas", self.item.spec.replicas, self.replicas_before)

    @property
    def replicas_before(self) -> int:
        return count_of("replicas", self.stored.spec.replicas)

    def pods(self) -> list[Pod]:
        """In the order in which they would be removed: those with no node, and then the newest."""
        if self.known_pods is None:
            raise UnknownPodsError("the server cannot read all the pods of its namespace")
        staying = [pod for pod in self.known_pods if not pod.metadata.deletion_timestamp]
        return sorted(staying, key=lambda pod: (bool(pod.spec.node_name), -_created(pod)))

    def plan(self, wanted: int, kept: int, leaving: Sequence[Pod], rollout: Rollout | None = None) -> Plan:
        """Bring the pods to `wanted`, beside `kept` old ones. Without a rollout, those `leaving` go at once."""
        at_once = len(leaving) - (rollout.old_kept(len(leaving), 0) if rollout else 0)
        pods = expansion_of(self.item, PodSet("", self.item.spec.template, wanted), wanted - kept)
        pods = replace(pods, rollout=rollout, replaced=tuple(leaving[at_once:]))
        terminating = (pod for pod in self.known_pods or () if pod.metadata.deletion_timestamp)
        return Plan(self.item, Change.SCALE, (pods,), leaving=(*terminating, *leaving[:at_once]))

    def scale(self, before: int, wanted: int) -> Plan:
        if wanted == before:
            return Plan(self.item, Change.NONE)
        pods = self.pods()
        # A workload that shrinks asks for nothing more, even if it is still short of pods.
        kept = wanted if wanted < before else min(wanted, len(pods))
        return self.plan(wanted, kept, pods[: max(0, len(pods) - wanted)])

    def rolled_out(self, plan: Plan) -> Plan:
        return replace(
            plan, change=Change.ROLLOUT, created=children(self.item) if self.is_new_template else ()
        )


def plan_controller(new: Manifest, old: Manifest, pods: Sequence[Pod] | None) -> Plan:
    item, stored = new.item, old.item
    assert isinstance(item, Workload)
    assert isinstance(stored, Workload)
    update = _Update(item, stored, not keeps_templates(new.template_digest, old.template_digest), pods)
    match item.kind:
        case "Deployment":
            return _deployment(update)
        case "StatefulSet":
            return _stateful_set(update)
        case "Job" if update.is_new_template:
            raise UnknownPodsError(
                "its pod template changes, which the API server refuses unless the Job is replaced"
            )
        case "Job":
            done = old.progress.succeeded
            before, wanted = job_count(stored.spec, done), job_count(item.spec, done)
            return Plan(item, Change.NONE) if old.progress.finished else update.scale(before, wanted)
    return update.scale(update.replicas_before, update.replicas)


def _deployment(update: _Update) -> Plan:
    spec, before, wanted = update.item.spec, update.replicas_before, update.replicas
    if spec.paused:
        if wanted > before and (update.is_new_template or update.stored.spec.paused):
            raise UnknownPodsError("it is paused, and so would be scaled up with an earlier pod template")
        return update.scale(before, wanted)
    # One that was paused may have had its template changed meanwhile.
    if not (update.is_new_template or update.stored.spec.paused):
        is_rolling = wanted > before and len({pod.metadata.labels.get(_HASH) for pod in update.pods()}) > 1
        if not is_rolling:
            return update.scale(before, wanted)
    pods = update.pods()
    if spec.strategy.type == "Recreate":
        return update.rolled_out(update.plan(wanted, 0, pods))
    rollout = deployment_rollout(wanted, spec.strategy.rolling_update)
    plan = update.rolled_out(update.plan(wanted, 0, pods, rollout))
    if wanted > before > 0 and wanted - rollout.max_unavailable > len(pods) and _shrinks(update):
        why = "it would first be scaled up with its old, larger pods, which is not predicted"
        return replace(plan, unchecked=(why,))
    return plan


def _stateful_set(update: _Update) -> Plan:
    spec, stored, wanted = update.item.spec, update.stored.spec, update.replicas
    if spec.ordinals.start != stored.ordinals.start:
        raise UnknownPodsError("a change of ordinals.start is not predicted")
    # The pods from `first` on get the template, and those from `done` on have it already.
    first, done = (
        wanted if each.type == "OnDelete" else min(wanted, each.rolling_update.partition)
        for each in (spec.update_strategy, stored.update_strategy)
    )
    outdated = range(first, wanted if update.is_new_template else done)
    if not outdated and wanted == update.replicas_before:
        return Plan(update.item, Change.NONE)
    by_index = {split_ordinal(pod.metadata.name)[1] - spec.ordinals.start: pod for pod in update.pods()}
    surplus = [pod for index, pod in by_index.items() if not 0 <= index < wanted]
    old = [by_index[index] for index in sorted(by_index, reverse=True) if index in outdated]
    kept = len(by_index) - len(surplus) - len(old)
    if not old:
        return update.plan(wanted, wanted if wanted < update.replicas_before else kept, surplus)
    rollout = Rollout(wanted - kept, 0, 1, added_first=wanted - kept - len(old))
    plan = update.rolled_out(update.plan(wanted, kept, old, rollout))
    plan = replace(plan, leaving=(*surplus, *plan.leaving))
    if spec.pod_management_policy == "OrderedReady" and not all(pod.spec.node_name for pod in old):
        return replace(
            plan, unchecked=("one of its pods has not started, and the rollout would wait for that",)
        )
    return plan


def _shrinks(update: _Update) -> bool:
    old, new = (pod_requirements(Pod(spec=each.spec.template.spec)) for each in (update.stored, update.item))
    return old.requests.max(new.requests) != new.requests or old.limits.max(new.limits) != new.limits


def _created(pod: Pod) -> float:
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else 0.0
