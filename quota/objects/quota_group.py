"""fairweir's own manifest for a group."""

from __future__ import annotations

from quota.objects.meta import Labels, LabelSelector, Object, ObjectMeta, Record
from quota.resources import NO_RESOURCES, ResourceList


class QuotaGroupMeta(ObjectMeta):
    generation: int = 0


class QuotaGroupBudget(Record):
    period: str = ""
    hours: ResourceList = NO_RESOURCES


class QuotaGroupSpec(Record):
    parent: str = ""
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    min: ResourceList = NO_RESOURCES
    max: ResourceList = NO_RESOURCES
    weight: ResourceList = NO_RESOURCES
    lending_limit: ResourceList = NO_RESOURCES
    reserve_after: str | None = None
    min_runtime: str | None = None
    budget: QuotaGroupBudget | None = None


class Condition(Record):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""


class QuotaGroupStatus(Record):
    """Its amounts are only compared with what is to be written, so they stay text."""

    observed_generation: int = 0
    used: Labels = Labels()
    request: Labels = Labels()
    runtime: Labels = Labels()
    effective_min: Labels = Labels()
    waiting_pods: int | None = None
    columns: Labels = Labels()
    """The lists that `kubectl get` prints, each as one line."""
    conditions: tuple[Condition, ...] = ()
    invalid: str = ""
    """The note that an ElasticQuota has in its annotation `fairweir.io/invalid`."""


class QuotaGroup(Object):
    metadata: QuotaGroupMeta = QuotaGroupMeta()
    spec: QuotaGroupSpec = QuotaGroupSpec()
    status: QuotaGroupStatus = QuotaGroupStatus()
