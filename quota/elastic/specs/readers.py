"""From Kubernetes objects, and Koordinator's labels and annotations, to what the engine is told."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

from quota.durations import parse_duration
from quota.elastic.model.budget import Budget
from quota.elastic.model.errors import SpecError
from quota.elastic.model.flavor import Flavor
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.spec import QuotaSpec
from quota.elastic.specs import lifetimes
from quota.elastic.specs.placements import placement_of
from quota.elastic.specs.pod_limits import MOST_LABELS, MOST_RESOURCES, over_limit
from quota.objects import Node, ObjectError, Pod, QuotaGroup, pod_requests
from quota.objects.decode import decode
from quota.objects.flavor import FlavorObject
from quota.objects.kinds import DAEMON_SETS, PLUGIN_ELASTIC_QUOTAS
from quota.objects.meta import Labels, ObjectMeta, OwnerReference
from quota.objects.node import Taint
from quota.objects.quotas import GroupObject
from quota.resources import NO_RESOURCES, ResourceList

PREFIX = "quota.scheduling.koordinator.sh/"
GROUP_LABEL = PREFIX + "name"
OWN_GROUP_LABEL = "fairweir.io/group"
"""On a pod that has both, this one counts."""
PREEMPTIBLE_LABEL = PREFIX + "preemptible"
UNREADY_GRACE = 300.0
"""Seconds for which a node that is not ready still adds to the capacity, so that a blip moves no share."""

_INSUFFICIENT = re.compile(r"Insufficient ([\w./-]*\w)")
"""As in "0/3 nodes are available: 3 Insufficient nvidia.com/gpu." Nothing else tells which resources are checked."""
_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_SWITCHES = ("is-parent", "allow-lent-resource", "allow-force-update", "is-root", "ignore-default-tree")
_LABELS = (*_SWITCHES, "parent", "tree-id")
SPEC_ANNOTATIONS = ("shared-weight", "namespaces", "total-resource")


@dataclass(frozen=True, slots=True)
class Reading:
    """As much of a spec as could be read."""

    spec: QuotaSpec
    errors: list[SpecError]
    """A file with any of these is refused."""
    warnings: list[str]


def spec_from_object(quota: GroupObject) -> QuotaSpec:
    """The spec that a QuotaGroup or an ElasticQuota stands for. Raises `SpecError` if it cannot be read."""
    reading = read_spec(quota)
    if reading.errors:
        raise reading.errors[0]
    return reading.spec


def read_spec(quota: GroupObject) -> Reading:
    if isinstance(quota, QuotaGroup):
        return _read_quota_group(quota)
    meta, limits = quota.metadata, quota.spec
    if quota.api_version.startswith(PLUGIN_ELASTIC_QUOTAS.group + "/"):
        spec = QuotaSpec(
            meta.namespace,
            min=limits.min,
            max=limits.max,
            no_ceiling=tuple(name for name in limits.min.names() if name not in limits.max),
            namespaces=(meta.namespace,),
            namespace=meta.namespace,
            created=_seconds(meta.creation_timestamp) or 0.0,
        )
        return Reading(spec, [], [])

    errors: list[SpecError] = []
    warnings = _misplaced_keys(meta)

    def label(key: str) -> str:
        return meta.labels.get(PREFIX + key, "")

    def resources(key: str) -> ResourceList:
        try:
            return decode(meta.annotations.get(PREFIX + key) or "{}", ResourceList)
        except ObjectError as error:
            errors.append(SpecError(meta.name, key, f'expected JSON such as {{"cpu": "4"}}: {error}'))
            return NO_RESOURCES

    try:
        namespaces = decode(meta.annotations.get(PREFIX + "namespaces") or "[]", tuple[str, ...])
    except ObjectError:
        namespaces = ()
        warnings.append('namespaces: it is not a JSON list such as ["team-a"], so none is claimed')
    switches = {key: label(key).lower() for key in _SWITCHES}
    for key, value in switches.items():
        if value not in ("", "true", "false"):
            warnings.append(f"{key}: {value!r} is neither true nor false, and is ignored")
    weight = _or_max(resources("shared-weight"), limits.max)
    spec = QuotaSpec(
        meta.name,
        parent=label("parent"),
        is_parent=switches["is-parent"] == "true",
        min=limits.min,
        max=limits.max,
        shared_weight=weight,
        allow_lent_resource=switches["allow-lent-resource"] != "false",
        namespaces=namespaces,
        namespace=meta.namespace,
        force=switches["allow-force-update"] == "true",
        tree=label("tree-id"),
        tree_capacity=resources("total-resource") if switches["is-root"] == "true" else None,
        tree_is_extra=switches["ignore-default-tree"] == "true",
        created=_seconds(meta.creation_timestamp) or 0.0,
    )
    return Reading(spec, errors, warnings)


def _read_quota_group(quota: QuotaGroup) -> Reading:
    meta, given, errors = quota.metadata, quota.spec, list[SpecError]()

    def duration(field: str, text: str | None, may_be_never: bool = False) -> float | None:
        try:
            return None if text is None else parse_duration(text, may_be_never)
        except ValueError as error:
            errors.append(SpecError(meta.name, field, str(error)))
            return None

    spec = QuotaSpec(
        meta.name,
        parent=given.parent,
        min=given.min,
        max=given.max,
        shared_weight=_or_max(given.weight, given.max),
        namespaces=given.namespaces,
        created=_seconds(meta.creation_timestamp) or 0.0,
        lending_limit=given.lending_limit,
        reserve_after=duration("reserveAfter", given.reserve_after, may_be_never=True),
        min_runtime=duration("minRuntime", given.min_runtime),
        namespace_selector=given.namespace_selector,
        budget=Budget(given.budget.period, given.budget.hours) if given.budget else None,
        is_quota_group=True,
    )
    return Reading(spec, errors, [])


def _or_max(weight: ResourceList, ceiling: ResourceList) -> ResourceList:
    """An omitted weight is the max, as Koordinator's webhook makes it."""
    return weight and weight + ceiling.mask(name for name in ceiling if name not in weight)


def flavor_from_object(flavor: FlavorObject) -> Flavor:
    spec = flavor.spec
    return Flavor(
        flavor.metadata.name, node_labels=spec.node_labels, order=spec.order, capacity=spec.capacity
    )


def pod_from_object(pod: Pod, schedulers: Container[str] | None = None) -> QuotaPod:
    """The pod as the engine counts it. Leave out finished pods; `schedulers` are those that ask, if not all."""
    meta, spec = pod.metadata, pod.spec
    owner, requests = meta.controller, pod_requests(pod)
    excess = over_limit(pod, requests)
    return QuotaPod(
        meta.uid or meta.key,
        namespace=meta.namespace,
        name=meta.name,
        quota=meta.labels.get(OWN_GROUP_LABEL) or meta.labels.get(GROUP_LABEL, ""),
        requests=requests if len(requests) <= MOST_RESOURCES else requests.without_zeros(),
        priority=spec.priority or 0,
        non_preemptible=meta.labels.get(PREEMPTIBLE_LABEL) == "false",
        node_name=spec.node_name,
        created=_seconds(meta.creation_timestamp) or 0.0,
        has_claims=bool(spec.resource_claims)
        or any(each.persistent_volume_claim or each.ephemeral for each in spec.volumes),
        schedulable=not spec.scheduling_gates and (schedulers is None or spec.scheduler_name in schedulers),
        may_preempt=spec.preemption_policy != "Never",
        evictable=not (daemon_set_of(meta) or _is_mirror(pod)),
        ends_by_itself=spec.restart_policy != "Always",
        grace_period=spec.termination_grace_period_seconds,
        terminates_at=_seconds(meta.deletion_timestamp),
        nominated_node="" if spec.node_name else pod.status.nominated_node_name,
        placement=None if excess else placement_of(pod),
        labels=meta.labels if len(meta.labels) <= MOST_LABELS else Labels(),
        owner=owner or next(iter(meta.owner_references), None),
        over_limit=excess,
        started=_seconds(pod.status.start_time) if spec.node_name else None,
        lifetime=lifetimes.of_pod(pod),
    )


def daemon_set_of(meta: ObjectMeta) -> OwnerReference | None:
    """The DaemonSet that a pod says is its controller. Anyone may write that, so a cluster looks it up."""
    owner = meta.controller
    is_one = owner and owner.kind == DAEMON_SETS.name and owner.api_version in (DAEMON_SETS.api_version, "")
    return owner if is_one else None


def _is_mirror(pod: Pod) -> bool:
    """Forging the annotation gains nothing: a kubelet never runs such a pod, and deletes it unless it is its own."""
    return "kubernetes.io/config.mirror" in pod.metadata.annotations


def node_from_object(node: Node, now: float, selected: bool = True) -> NodeInfo:
    unready_since = node_unready_since(node)
    long_unready = unready_since is not None and now - unready_since >= UNREADY_GRACE
    return NodeInfo(
        node.metadata.name,
        node.allocatable,
        node.metadata.labels,
        (*node.spec.taints, _CORDON) if node.spec.unschedulable else node.spec.taints,
        ready=unready_since is None,
        in_service=selected and not node.spec.unschedulable and not long_unready,
    )


def node_unready_since(node: Node) -> float | None:
    for condition in node.status.conditions:
        if condition.type == "Ready" and condition.status != "True":
            return _seconds(condition.last_transition_time or node.metadata.creation_timestamp) or 0.0
    return None


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def _misplaced_keys(meta: ObjectMeta) -> list[str]:
    warnings = []
    for keys, known, other, what, instead in (
        (meta.labels, _LABELS, SPEC_ANNOTATIONS, "label", "an annotation"),
        (meta.annotations, SPEC_ANNOTATIONS, _LABELS, "annotation", "a label"),
    ):
        for key in (key.removeprefix(PREFIX) for key in keys if key.startswith(PREFIX)):
            if key in other:
                warnings.append(f"{key}: it must be {instead}, and is ignored")
            elif key not in known and (near := get_close_matches(key, known, 1, 0.8)):
                warnings.append(f"{key}: unknown {what}; did you mean {near[0]}?")
    return warnings


def insufficient_for(pod: QuotaPod, message: str) -> set[str]:
    """The pod's resources that the scheduler says, in its PodScheduled condition, some node has too little of."""
    return pod.requests.keys() & _INSUFFICIENT.findall(message)
