"""Pods, as far as quota, placement and eviction need them."""

from __future__ import annotations

import msgspec

from quota.objects.meta import Labels, LabelSelector, Object, ObjectMeta, Record, Requirement, Timestamp
from quota.resources import NO_RESOURCES, ResourceList


class ResourceRequirements(Record):
    requests: ResourceList = NO_RESOURCES
    limits: ResourceList = NO_RESOURCES


class ContainerPort(Record):
    host_port: int = 0
    """The API server sets it for every port of a pod with `hostNetwork`."""
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Record, cache_hash=True):
    name: str = ""
    resources: ResourceRequirements = ResourceRequirements()
    restart_policy: str = ""
    """`Always` makes an init container a sidecar."""
    ports: tuple[ContainerPort, ...] = ()


class Toleration(Record):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class NodeSelectorTerm(Record):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Record):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(Record):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class PodAffinityTerm(Record):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    label_selector: LabelSelector | None = None
    topology_key: str = ""


class WeightedPodAffinityTerm(Record):
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class PodAffinity(Record):
    required_during_scheduling_ignored_during_execution: tuple[PodAffinityTerm, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[WeightedPodAffinityTerm, ...] = ()


class Affinity(Record):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Present(Record):
    """A part of which only the presence matters."""


class SchedulingGate(Record):
    name: str = ""


class ClaimSpec(Record):
    resources: ResourceRequirements = ResourceRequirements()
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_name: str = ""


class ClaimTemplate(Record):
    metadata: ObjectMeta = ObjectMeta()
    spec: ClaimSpec = ClaimSpec()


class EphemeralVolume(Record):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class ClaimReference(Record):
    claim_name: str = ""


class Volume(Record):
    persistent_volume_claim: ClaimReference | None = None
    ephemeral: EphemeralVolume | None = None


class PodResourceClaim(Record):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SpreadConstraint(Record):
    topology_key: str = ""
    when_unsatisfiable: str = ""


class PodSpec(Record):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: ResourceList = NO_RESOURCES
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    restart_policy: str = ""
    runtime_class_name: str = ""
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    node_selector: Labels = Labels()
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()


class PodCondition(Record):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class ContainerStatus(Record, cache_hash=True):
    name: str = ""
    resources: ResourceRequirements | None = None
    allocated_resources: ResourceList = NO_RESOURCES


class PodStatus(Record):
    phase: str = ""
    message: str = ""
    qos_class: str = ""
    nominated_node_name: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: ResourceRequirements | None = None
    """Of the pod as a whole, from Kubernetes 1.36. Like `allocated_resources`, it includes the overhead."""
    allocated_resources: ResourceList = NO_RESOURCES
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    """The claims that have been made from its templates."""
    start_time: Timestamp | None = None
    """When its kubelet took it on. `activeDeadlineSeconds` counts from then."""

    def condition(self, type: str) -> PodCondition | None:
        for condition in self.conditions:
            if condition.type == type:
                return condition
        return None


class Pod(Object):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")


class PodTemplate(Record):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()
