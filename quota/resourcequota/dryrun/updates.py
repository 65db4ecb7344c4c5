"""What applying an object that exists already asks of the cluster."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from quota.objects.devices import ResourceClaim, ResourceClaimTemplate
from quota.objects.meta import Object
from quota.objects.pod import Pod, PodTemplate
from quota.objects.pod_sets.pod_set import PodSet, UnknownPodsError
from quota.objects.pod_sets.table import pod_sets, workload_kind
from quota.objects.quotas import LimitRange, ResourceQuota
from quota.objects.service import Service
from quota.objects.storage import PersistentVolumeClaim
from quota.objects.workloads import CronJob, Workload
from quota.resourcequota.dryrun.controllers import plan_controller
from quota.resourcequota.dryrun.expansion import Expansion
from quota.resourcequota.dryrun.manifest import Manifest
from quota.resourcequota.dryrun.plan import Change, Plan, children, expansion_of
from quota.resourcequota.dryrun.templates import keeps_templates


def plan_update(new: Manifest, old: Manifest, pods: Sequence[Pod] | None) -> Plan:
    """`pods` are the object's own that have not finished, or None if they cannot be known."""
    try:
        return _plan(new, old, pods)
    except UnknownPodsError as error:
        return Plan(new.item, Change.UPDATE, unchecked=(str(error),))


def _plan(new: Manifest, old: Manifest, pods: Sequence[Pod] | None) -> Plan:
    item, stored, entry = new.item, old.item, workload_kind(new.item)
    same_templates = keeps_templates(new.template_digest, old.template_digest)
    if entry and isinstance(entry.read, str):
        if same_templates and (new.template_digest or _spec(item) == _spec(stored)):
            return Plan(item, Change.NONE)
        raise UnknownPodsError(entry.read)
    sets = pod_sets(item)
    if isinstance(item, Pod) and isinstance(stored, Pod):
        if not _is_as_written(stored, item):
            raise UnknownPodsError(
                "a change to the resources or labels of a pod that exists is not predicted"
            )
    elif isinstance(item, Workload):
        return plan_controller(new, old, pods)
    elif isinstance(item, CronJob):
        (run,), (before,) = sets, pod_sets(stored)
        if run.count and not (same_templates and run.count <= before.count):
            return Plan(item, Change.UPDATE, (expansion_of(item, run, run.count),), children(item))
    elif sets:
        return _plan_operator(item, sets, old, same_templates)
    elif new.describes_pods:
        raise UnknownPodsError(f"it describes pods, and those of a {item.kind} are not predicted")
    elif isinstance(item, Service | PersistentVolumeClaim) and _counted(item) != _counted(stored):
        return Plan(item, Change.UPDATE, (Expansion(item),), old=stored)
    elif isinstance(item, ResourceQuota | LimitRange) and _spec(item) != _spec(stored):
        return Plan(item, Change.UPDATE, (Expansion(item),))
    elif isinstance(item, ResourceClaim | ResourceClaimTemplate) and _spec(item) != _spec(stored):
        raise UnknownPodsError(
            f"its spec changes, which the API server refuses unless the {item.kind} is replaced"
        )
    return Plan(item, Change.NONE)


def _plan_operator(item: Object, sets: list[PodSet], old: Manifest, same_templates: bool) -> Plan:
    """Operators differ in when they remove pods, so none is counted on to leave."""
    before = {each.name: each for each in pod_sets(old.item)}
    had = {name: each.count for name, each in before.items()}
    same_templates &= all(
        each.name in before and _alike(each.template, before[each.name].template) for each in sets
    )
    if same_templates and all(each.count == had[each.name] for each in sets):
        return Plan(item, Change.NONE)
    if old.progress.finished:
        raise UnknownPodsError(
            f"this {item.kind} has finished, and whether it would run again is not predicted"
        )
    if not same_templates and any(had.values()) and any(each.count for each in sets):
        raise UnknownPodsError(
            f"a pod template changes, and how a {item.kind} replaces pods is not predicted"
        )
    added = tuple(expansion_of(item, each, each.count - had.get(each.name, 0)) for each in sets)
    return Plan(item, Change.SCALE, added)


def _alike(one: PodTemplate, other: PodTemplate) -> bool:
    """Some pods are not made from a template alone. A webhook may have filled in the restart policy."""
    same_spec = replace(one.spec, restart_policy="") == replace(other.spec, restart_policy="")
    return same_spec and one.metadata.labels == other.metadata.labels


def _is_as_written(stored: Pod, written: Pod) -> bool:
    """Defaults and webhooks add to a pod, so only what the manifest gives is compared."""
    have = {each.name: each.resources for each in stored.spec.containers + stored.spec.init_containers}
    pairs = [
        (each.resources, have.get(each.name))
        for each in written.spec.containers + written.spec.init_containers
    ]
    if written.spec.resources:
        pairs.append((written.spec.resources, stored.spec.resources))
    return written.metadata.labels.items() <= stored.metadata.labels.items() and all(
        had is not None
        and had.requests.mask(given.requests) == given.requests
        and had.limits.mask(given.limits) == given.limits
        for given, had in pairs
    )


def _counted(item: Object) -> object:
    """The part of a Service or a claim that an update can make cost more. The cluster fills in the rest."""
    if isinstance(item, Service):
        spec = item.spec
        node_ports = spec.allocate_load_balancer_node_ports is not False or [p.node_port for p in spec.ports]
        return spec.type, len(spec.ports), node_ports
    if isinstance(item, PersistentVolumeClaim):
        return item.spec.resources.requests, item.spec.volume_attributes_class_name
    return None


def _spec(item: Object) -> object:
    return getattr(item, "spec", None)
