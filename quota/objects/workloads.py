"""The controllers that make pods, and the policies that rank and protect them."""

from __future__ import annotations

import re
from itertools import takewhile

from quota.objects.meta import LabelSelector, Object, Record, Timestamp
from quota.objects.pod import PodCondition, PodTemplate
from quota.objects.storage import PersistentVolumeClaim
from quota.resources import NO_RESOURCES, ResourceList


class Ordinals(Record):
    start: int = 0


_CODES_WHEN_KILLED = (1, 137, 143)
"""After SIGKILL and SIGTERM, and 1 from a launcher such as torchrun that catches the signal."""
_INDEXES = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


class ExitCodes(Record):
    operator: str = ""
    values: tuple[int, ...] = ()


class PodFailureRule(Record):
    action: str = ""
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[PodCondition, ...] = ()

    @property
    def is_on_disruptions(self) -> bool:
        return any(
            each.type == "DisruptionTarget" and each.status in ("", "True") for each in self.on_pod_conditions
        )

    @property
    def may_match_a_victim(self) -> bool:
        if codes := self.on_exit_codes:
            return any((code in codes.values) == (codes.operator == "In") for code in _CODES_WHEN_KILLED)
        return self.is_on_disruptions


class PodFailurePolicy(Record):
    rules: tuple[PodFailureRule, ...] = ()

    @property
    def ignores_disruptions(self) -> bool:
        """The first rule that matches decides, and one on exit codes may match an evicted pod."""
        return any(
            rule.is_on_disruptions for rule in takewhile(lambda rule: rule.action == "Ignore", self.rules)
        )

    @property
    def may_fail_on_disruption(self) -> bool:
        """Whether one evicted pod may fail the whole Job, whatever its `backoffLimit`."""
        before = takewhile(lambda rule: not rule.is_on_disruptions or rule.action == "FailJob", self.rules)
        return any(rule.action == "FailJob" and rule.may_match_a_victim for rule in before)


class RollingUpdate(Record):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    partition: int = 0


class Strategy(Record):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class WorkloadSpec(Record):
    replicas: int | None = None
    ordinals: Ordinals = Ordinals()
    paused: bool = False
    parallelism: int | None = None
    completions: int | None = None
    completion_mode: str | None = None
    suspend: bool = False
    template: PodTemplate = PodTemplate()
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] = ()
    pod_failure_policy: PodFailurePolicy = PodFailurePolicy()
    strategy: Strategy = Strategy()
    """A Deployment's."""
    update_strategy: Strategy = Strategy()
    """A StatefulSet's."""
    pod_management_policy: str = "OrderedReady"
    active_deadline_seconds: int | None = None
    """A Job's. It counts from the Job's start, so the time for which its pods wait is a part of it."""


class Workload(Object):
    """A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet or Job."""

    spec: WorkloadSpec = WorkloadSpec()


class JobStatus(Record):
    succeeded: int | None = None
    failed_indexes: str | None = None
    """Such as `1,3-5`: those that have used up `backoffLimitPerIndex`."""
    start_time: Timestamp | None = None


class Job(Workload):
    status: JobStatus | None = None

    @property
    def done(self) -> int:
        """The completions for which no pod will be made again."""
        status = self.status or JobStatus()
        ranges = _INDEXES.findall(status.failed_indexes or "")
        return (status.succeeded or 0) + sum(int(last or first) - int(first) + 1 for first, last in ranges)


class CronJobSpec(Record):
    suspend: bool = False
    job_template: Workload = Workload()


class CronJob(Object):
    spec: CronJobSpec = CronJobSpec()


class AutoscalerSpec(Record):
    min_replicas: int = 1
    max_replicas: int = 0


class HorizontalPodAutoscaler(Object):
    spec: AutoscalerSpec = AutoscalerSpec()


class DisruptionBudgetSpec(Record):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class DisruptionBudgetStatus(Record):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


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
