"""The controllers that make pods, and the policies that rank and protect them."""

from __future__ import annotations

from itertools import takewhile

from quota.objects.meta import Labels, LabelSelector, Object, Record
from quota.objects.pod import PodCondition, PodTemplate
from quota.objects.storage import PersistentVolumeClaim
from quota.resources import NO_RESOURCES, ResourceList


class Ordinals(Record):
    start: int = 0


class PodFailureRule(Record):
    action: str = ""
    on_pod_conditions: tuple[PodCondition, ...] = ()


class PodFailurePolicy(Record):
    rules: tuple[PodFailureRule, ...] = ()

    @property
    def ignores_disruptions(self) -> bool:
        """The first rule that matches decides, and one on exit codes may match an evicted pod."""
        return any(
            each.type == "DisruptionTarget" and each.status in ("", "True")
            for rule in takewhile(lambda rule: rule.action == "Ignore", self.rules)
            for each in rule.on_pod_conditions
        )


class WorkloadSpec(Record):
    replicas: int | None = None
    ordinals: Ordinals = Ordinals()
    paused: bool = False
    parallelism: int | None = None
    completions: int | None = None
    suspend: bool = False
    template: PodTemplate = PodTemplate()
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] = ()
    pod_failure_policy: PodFailurePolicy = PodFailurePolicy()


class Workload(Object):
    """A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet or Job."""

    spec: WorkloadSpec = WorkloadSpec()


class CronJobSpec(Record):
    suspend: bool = False
    job_template: Workload = Workload()


class CronJob(Object):
    spec: CronJobSpec = CronJobSpec()


class DisruptionBudgetSpec(Record):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class DisruptionBudgetStatus(Record):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: Labels = Labels()


class PodDisruptionBudget(Object):
    spec: DisruptionBudgetSpec = DisruptionBudgetSpec()
    status: DisruptionBudgetStatus = DisruptionBudgetStatus()


class PriorityClass(Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Overhead(Record):
    pod_fixed: ResourceList = NO_RESOURCES


class RuntimeClass(Object):
    overhead: Overhead = Overhead()
