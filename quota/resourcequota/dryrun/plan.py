"""What applying one object asks of the cluster, whatever the quotas then say."""

from __future__ import annotations

import enum
from contextlib import suppress
from dataclasses import dataclass

from quota.objects.decode import ObjectError
from quota.objects.kinds import JOBS, REPLICA_SETS
from quota.objects.meta import Object
from quota.objects.pod import Pod
from quota.objects.pod_resources import pod_requests
from quota.objects.pod_sets.pod_set import PodSet, UnknownPodsError, count_of
from quota.objects.pod_sets.table import pod_sets
from quota.objects.quotas import ResourceQuota
from quota.objects.rollout import deployment_rollout
from quota.objects.workloads import Workload
from quota.resourcequota.dryrun.expansion import Expansion
from quota.resourcequota.dryrun.manifest import Manifest
from quota.resourcequota.scopes import ScopeError, scopes_of

_CHILDREN = {
    "CronJob": (JOBS.api_version, JOBS.name),
    "Deployment": (REPLICA_SETS.api_version, REPLICA_SETS.name),
    "StatefulSet": ("apps/v1", "ControllerRevision"),
}


class Change(enum.Enum):
    CREATE = enum.auto()
    NONE = enum.auto()
    """It exists, and nothing that quota counts would change."""
    SCALE = enum.auto()
    ROLLOUT = enum.auto()
    """Its pods would be replaced."""
    UPDATE = enum.auto()
    """Any other change."""


class PlanOrder(enum.IntEnum):
    """The order in which plans are tried."""

    APPLIED = enum.auto()
    CREATED_BY_CONTROLLER = enum.auto()
    """A controller keeps trying, so its pods meet a ResourceQuota that comes later in the same change."""
    GROWING_ROLLOUT = enum.auto()
    """Rollouts are slow, so they get the room that is left. One that grows may use up what the others need."""
    ROLLOUT = enum.auto()


@dataclass(frozen=True)
class Plan:
    source: Object
    change: Change
    expansions: tuple[Expansion, ...] = ()
    created: tuple[Object, ...] = ()
    """The new objects that must exist before any pod can."""
    old: Object | None = None
    """The stored version, where the update itself is charged."""
    leaving: tuple[Pod, ...] = ()
    """The pods that go at once, whether new ones start or not."""
    unchecked: tuple[str, ...] = ()
    """What is not predicted."""
    changes_limits: bool = False
    """It is a new or changed group, Flavor, Node, Namespace or device, and so bears on whether any pod starts."""

    @property
    def awaits_old_pods(self) -> bool:
        """A StatefulSet and `Recreate` wait until an old pod has gone. A rolling Deployment does not."""
        is_rolling = self.source.kind == "Deployment" and any(each.rollout for each in self.expansions)
        return self.change is Change.ROLLOUT and not is_rolling

    @property
    def stage(self) -> PlanOrder:
        pods = next((each for each in self.expansions if each.template), None)
        if pods is None or pods.template is None or isinstance(self.source, Pod):
            return PlanOrder.APPLIED
        if not pods.replaced:
            return PlanOrder.CREATED_BY_CONTROLLER
        old, new = pod_requests(pods.replaced[-1]), pod_requests(Pod(spec=pods.template.spec))
        grows = old.max(new) != old or len(pods.ordinals) > len(pods.replaced) + len(self.leaving)
        return PlanOrder.GROWING_ROLLOUT if grows else PlanOrder.ROLLOUT


def plan_creation(manifest: Manifest) -> Plan:
    item = manifest.item
    try:
        sets = pod_sets(item)
        if manifest.describes_pods and not sets:
            raise UnknownPodsError(f"it describes pods, and those of a {item.kind} are not predicted")
    except UnknownPodsError as error:
        return Plan(item, Change.CREATE, (Expansion(item),), (item,), unchecked=(str(error),))
    expansions = tuple(expansion_of(item, each, each.count) for each in sets) or (Expansion(item),)
    is_held = getattr(
        getattr(item, "spec", None), "paused" if item.kind == "Deployment" else "suspend", False
    )
    return Plan(item, Change.CREATE, expansions, (item, *(children(item) if sets and not is_held else ())))


def expansion_of(item: Object, pod_set: PodSet, count: int) -> Expansion:
    """The last `count` pods of the set."""
    spec = item.spec if isinstance(item, Workload) and item.kind == "StatefulSet" else None
    stop = pod_set.count + (count_of("ordinals.start", spec.ordinals.start) if spec else 0)
    claims = spec.volume_claim_templates if spec else ()
    return Expansion(item, pod_set.template, range(stop - max(0, count), stop), claims, pod_set.name)


def children(item: Object) -> tuple[Object, ...]:
    """What a controller creates between a new template, or a new run, and its pods."""
    if item.kind not in _CHILDREN:
        return ()
    api_version, kind = _CHILDREN[item.kind]
    return (Object(api_version=api_version, kind=kind, metadata=item.metadata),)


def validate(item: Object) -> None:
    """Raise `ObjectError` for an object that no dry run can follow, whatever the cluster."""
    with suppress(UnknownPodsError):
        pod_sets(item)
    if isinstance(item, Workload):
        deployment_rollout(count_of("replicas", item.spec.replicas), item.spec.strategy.rolling_update)
        count_of("ordinals.start", item.spec.ordinals.start)
        count_of("partition", item.spec.update_strategy.rolling_update.partition)
    try:
        if isinstance(item, ResourceQuota):
            scopes_of(item)
    except ScopeError as error:
        raise ObjectError(str(error)) from None
