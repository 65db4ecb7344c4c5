"""What an administrator says about a group."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

from quota.elastic.model.budget import Budget
from quota.objects.meta import Labels, LabelSelector
from quota.resources import NO_RESOURCES, ResourceList

ROOT = "koordinator-root-quota"
DEFAULT = "koordinator-default-quota"
SYSTEM = "koordinator-system-quota"
BUILT_IN = (ROOT, DEFAULT, SYSTEM)


@dataclass(frozen=True, slots=True)
class QuotaSpec:
    name: str
    _: KW_ONLY
    parent: str = ROOT
    """`""` and `"root"` also mean the root."""
    is_parent: bool = False
    min: ResourceList = NO_RESOURCES
    """The guarantee."""
    max: ResourceList = NO_RESOURCES
    """The ceiling. A child takes its parent's for what this leaves out; any other resource is not counted."""
    no_ceiling: tuple[str, ...] = ()
    """Resources that are counted although `max` leaves them out. Their weight is their min."""
    shared_weight: ResourceList = NO_RESOURCES
    """The group's pull on spare capacity. Empty or all zero means max."""
    allow_lent_resource: bool = True
    """Whether others may use the part of min that the group does not ask for."""
    namespaces: tuple[str, ...] = ()
    """Pods of these namespaces that name no group belong to this one."""
    namespace: str = ""
    """Where the ElasticQuota object is. A group that is named after its own namespace gets its pods."""
    force: bool = False
    """Leave this group out of the rule that children's mins fit in their parent's."""
    tree: str = ""
    """The independent tree that the group is in. A child inherits it."""
    tree_capacity: ResourceList | None = None
    """Set on the group that is the root of `tree`."""
    tree_is_extra: bool = False
    """Whether `tree_capacity` is on top of the cluster's capacity, and not a part of it."""
    created: float = 0.0
    """Where specs in a cluster conflict, the older wins."""
    lending_limit: ResourceList = NO_RESOURCES
    """The most of its min that the group lends. It lends all of a resource that this leaves out."""
    reserve_after: float | None = None
    """Seconds, or `math.inf` for never. None for the parent's, and at the top for `Options.reserve_after`."""
    namespace_selector: LabelSelector | None = None
    """The group also gets the namespaces with these labels that no group lists. A mapping means `match_labels`."""
    budget: Budget | None = None
    """Once it is spent, the group starts nothing above its effective min until the next period."""
    is_quota_group: bool = False
    """Whether it is written as a QuotaGroup. Neither it nor its parent needs `is_parent`, and zeros are weights."""
    min_runtime: float | None = None
    """Seconds for which its pods are safe from share claims. None for the parent's, and at the top for none."""

    def __post_init__(self) -> None:
        if self.parent in ("", "root"):
            object.__setattr__(self, "parent", ROOT)
        for field in ("namespaces", "no_ceiling"):
            names = getattr(self, field)
            if isinstance(names, str):
                raise TypeError(f"{field} is a sequence of names, not one string")
            object.__setattr__(self, field, tuple(names))
        for field in ("min", "max", "shared_weight", "tree_capacity", "lending_limit"):
            if not isinstance(given := getattr(self, field), ResourceList | None):
                object.__setattr__(self, field, ResourceList(given))
        selector: object = self.namespace_selector
        if isinstance(selector, Mapping):
            object.__setattr__(self, "namespace_selector", LabelSelector(match_labels=Labels(selector)))
        elif not isinstance(selector, LabelSelector | None):
            raise TypeError("namespace_selector is a LabelSelector or a mapping of labels")
        if not isinstance(self.budget, Budget | None):
            raise TypeError("budget is a Budget")


def resources_named(spec: QuotaSpec) -> set[str]:
    return set(spec.no_ceiling).union(*amounts_by_field(spec).values())


def amounts_by_field(spec: QuotaSpec) -> dict[str, ResourceList]:
    """The fields are named as its manifest names them."""
    return {
        "min": spec.min,
        "max": spec.max,
        "weight" if spec.is_quota_group else "shared-weight": spec.shared_weight,
        "lendingLimit": spec.lending_limit,
        "budget.hours": spec.budget.hours if spec.budget else NO_RESOURCES,
        "total-resource": spec.tree_capacity or NO_RESOURCES,
    }


def counted_by_min(spec: QuotaSpec) -> tuple[str, ...]:
    """In a QuotaGroup, a min or a budget needs no max to be counted."""
    return (*spec.min, *(spec.budget.hours if spec.budget else ())) if spec.is_quota_group else ()
