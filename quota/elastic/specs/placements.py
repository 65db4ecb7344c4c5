"""From a pod's spec, and the volumes that it claims, to its `Placement`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from quota.caches import cached
from quota.elastic.model.placement import HostPort, Placement, PodSelector, PodTerm
from quota.objects import PersistentVolumeClaim, Pod
from quota.objects.meta import Labels
from quota.objects.pod import Affinity, NodeSelector, PodAffinity, PodAffinityTerm, PodSpec, Toleration
from quota.objects.storage import PersistentVolume, StorageClass

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


def placement_of(pod: Pod) -> Placement | None:
    spec, ports = pod.spec, _host_ports(pod.spec)
    if not spec.node_name:
        namespace = pod.metadata.namespace if spec.affinity else ""
        return _waiting(namespace, spec.node_selector, spec.affinity, spec.tolerations, ports)
    repels = spec.affinity.pod_anti_affinity if spec.affinity else None
    return _bound(pod.metadata.namespace, repels, ports) if repels or ports else None


def with_volumes(
    placement: Placement,
    claims: Mapping[str, PersistentVolumeClaim | None],
    volume_of: Mapping[str, PersistentVolume | None],
    class_of: Mapping[str, StorageClass | None],
) -> Placement:
    """All three maps are by the name of the claim, and have None for an object that does not exist."""
    nodes: list[NodeSelector] = []
    awaited: list[str] = []
    for name, claim in claims.items():
        volume, its_class = volume_of.get(name), class_of.get(name)
        if claim is None or claim.metadata.deletion_timestamp:
            awaited.append(name)
        elif volume:
            nodes += filter(None, [volume.spec.node_affinity.required])
        elif claim.spec.volume_name or not (its_class and its_class.waits_for_first_consumer):
            awaited.append(name)
    if not (nodes or awaited):
        return placement
    return replace(placement, volume_nodes=tuple(dict.fromkeys(nodes)), awaited_claims=tuple(awaited))


@cached(4096)
def _waiting(
    namespace: str,
    selector: Labels,
    affinity: Affinity | None,
    tolerations: tuple[Toleration, ...],
    ports: tuple[HostPort, ...],
) -> Placement:
    affinity = affinity or Affinity()
    nodes, wanted = affinity.node_affinity, _required(affinity.pod_affinity)
    selectors = tuple(filter(None, (_selector(term, namespace) for term in wanted)))
    return Placement(
        node_selector=selector,
        required=nodes.required_during_scheduling_ignored_during_execution if nodes else None,
        tolerations=tolerations,
        host_ports=ports,
        affinity=tuple(PodTerm(topology_key=term.topology_key, selectors=selectors) for term in wanted)
        if len(selectors) == len(wanted)
        else (),
        anti_affinity=_anti_affinity(affinity.pod_anti_affinity, namespace),
    )


@cached(4096)
def _bound(namespace: str, repels: PodAffinity | None, ports: tuple[HostPort, ...]) -> Placement:
    return Placement(host_ports=ports, anti_affinity=_anti_affinity(repels, namespace))


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    containers = spec.containers
    if spec.init_containers:
        containers += tuple([each for each in spec.init_containers if each.restart_policy == "Always"])
    return tuple(
        [
            HostPort(
                port=each.host_port,
                protocol=each.protocol,
                ip="" if each.host_ip == "0.0.0.0" else each.host_ip,
            )
            for container in containers
            for each in container.ports
            if each.host_port
        ]
    )


def _required(affinity: PodAffinity | None) -> tuple[PodAffinityTerm, ...]:
    return affinity.required_during_scheduling_ignored_during_execution if affinity else ()


def _anti_affinity(affinity: PodAffinity | None, namespace: str) -> tuple[PodTerm, ...]:
    return tuple(
        PodTerm(topology_key=term.topology_key, selectors=(selector,))
        for term in _required(affinity)
        if (selector := _selector(term, namespace))
    )


def _selector(term: PodAffinityTerm, own_namespace: str) -> PodSelector | None:
    """None where it selects no pod, or rests on namespaces' labels other than their name, which are not watched."""
    if term.label_selector is None:
        return None
    by_label, named = term.namespace_selector, term.namespaces
    if by_label is None:
        return PodSelector(namespaces=named or (own_namespace,), labels=term.label_selector)
    if not (by_label.match_labels or by_label.match_expressions):
        return PodSelector(namespaces=None, labels=term.label_selector)
    candidates: Iterable[str] = (
        *by_label.match_labels.values(),
        *(value for each in by_label.match_expressions for value in each.values),
    )
    if by_label.match_labels.keys() - {_NAMESPACE_NAME} or any(
        (each.key, each.operator) != (_NAMESPACE_NAME, "In") for each in by_label.match_expressions
    ):
        return None
    selected = (name for name in candidates if by_label.matches({_NAMESPACE_NAME: name}))
    return PodSelector(namespaces=(*named, *selected), labels=term.label_selector)
