"""Kueue's quota objects, of v1beta1 and v1beta2, as `fairweir import` reads them. Amounts stay text."""

from __future__ import annotations

from typing import Literal

from quota.objects.meta import Labels, LabelSelector, Object, Record


class ResourceAmounts(Record):
    name: str
    nominal_quota: str
    borrowing_limit: str | None = None
    lending_limit: str | None = None


class FlavorQuotas(Record):
    name: str
    resources: tuple[ResourceAmounts, ...]


class ResourceGroup(Record):
    covered_resources: tuple[str, ...]
    flavors: tuple[FlavorQuotas, ...]


class FairSharing(Record):
    weight: str = "1"


class BorrowWithinCohort(Record):
    policy: str = "Never"


class Preemption(Record):
    reclaim_within_cohort: str = "Never"
    within_cluster_queue: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class FlavorFungibility(Record):
    when_can_borrow: str = "MayStopSearch"
    when_can_preempt: str = "TryNextFlavor"


class ClusterQueueSpec(Record):
    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort_name: str = ""
    cohort: str = ""
    """v1beta1's name for `cohort_name`."""
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    """The namespaces that may submit work. None allows none."""
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    preemption: Preemption = Preemption()
    stop_policy: str = "None"
    fair_sharing: FairSharing = FairSharing()


class ClusterQueue(Object):
    spec: ClusterQueueSpec = ClusterQueueSpec()

    @property
    def parent(self) -> str:
        return self.spec.cohort_name or self.spec.cohort


class CohortSpec(Record):
    resource_groups: tuple[ResourceGroup, ...] = ()
    parent_name: str = ""
    parent: str = ""
    """The first name of `parent_name`."""
    fair_sharing: FairSharing = FairSharing()


class Cohort(Object):
    spec: CohortSpec = CohortSpec()

    @property
    def parent(self) -> str:
        return self.spec.parent_name or self.spec.parent


class ResourceFlavorSpec(Record):
    node_labels: Labels = Labels()


class ResourceFlavor(Object):
    spec: ResourceFlavorSpec = ResourceFlavorSpec()


class LocalQueueSpec(Record):
    cluster_queue: str
    stop_policy: str = "None"


class LocalQueue(Object, kw_only=True):
    spec: LocalQueueSpec
