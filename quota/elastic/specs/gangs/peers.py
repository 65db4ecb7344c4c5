"""The gang keys of Koordinator, scheduler-plugins, Volcano and Kueue, read as those projects read them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from quota.elastic.model.gang import Gang
from quota.elastic.specs.gangs.lookup import GangError, Lookup, is_name, name_in, number, require
from quota.objects import ObjectError
from quota.objects.decode import decode
from quota.objects.meta import Labels
from quota.objects.pod_groups import KOORDINATOR_POD_GROUPS, PLUGIN_POD_GROUPS, VOLCANO_POD_GROUPS

_KOORDINATOR, _KUEUE = "gang.scheduling.koordinator.sh/", "kueue.x-k8s.io/pod-group-"
_SIGS = "pod-group.scheduling.sigs.k8s.io"
_LINKS, _TASK = _KOORDINATOR + "groups", "volcano.sh/task-spec"
_MOST_ROLES = 256
_MOST_LINK_TEXT = 8192


class Said(NamedTuple):
    """What one pod says, in one project's keys."""

    peer: Peer
    key: str
    name: str
    details: Labels

    def gang(self, namespace: str, lookup: Lookup) -> Gang:
        return self.peer.read(namespace, name_in(self.key, self.name), self.details, lookup)


class Peer(NamedTuple):
    labels: tuple[str, ...]
    annotations: tuple[str, ...]
    """The keys that name the gang. The first that the pod has counts."""
    details: tuple[str, ...]
    """Its other labels and annotations."""
    read: Callable[[str, str, Mapping[str, str], Lookup], Gang]


def _by_pod_group(namespace: str, name: str, _: Mapping[str, str], lookup: Lookup) -> Gang:
    group = require(lookup, KOORDINATOR_POD_GROUPS, namespace, name)
    return _linked(namespace, name, max(1, group.spec.min_member), group.metadata.annotations)


def _koordinator(namespace: str, name: str, details: Mapping[str, str], lookup: Lookup) -> Gang:
    for key in (_SIGS + "/min-available", _KOORDINATOR + "min-available"):
        if key in details:
            return _linked(namespace, name, max(1, number(key, details[key])), details)
    return _by_pod_group(namespace, name, details, lookup)


def _linked(namespace: str, name: str, size: int, keys: Mapping[str, str]) -> Gang:
    """Linked gangs are one gang, with a role for each."""
    text, own = keys.get(_LINKS) or "[]", f"{namespace}/{name}"
    if len(text) > _MOST_LINK_TEXT:
        raise GangError(f"{_LINKS} has more than {_MOST_LINK_TEXT} characters")
    try:
        links = sorted(set(decode(text, tuple[str, ...])))
    except ObjectError:
        links = [""]
    if not all(is_name(part) for link in links for part in link.partition("/")[::2]):
        raise GangError(f'{_LINKS} must be a JSON list such as ["{own}", "{namespace}/other"]')
    if links and own not in links:
        raise GangError(f"{_LINKS} must list the gang itself, as {own}")
    if len(links) <= 1:
        return Gang(name, size)
    return Gang(",".join(links), role=own, role_size=size, roles=tuple(links), spans_namespaces=True)


def _plugins(namespace: str, name: str, _: Mapping[str, str], lookup: Lookup) -> Gang:
    return Gang(name, max(1, require(lookup, PLUGIN_POD_GROUPS, namespace, name).spec.min_member))


def _volcano(namespace: str, name: str, details: Mapping[str, str], lookup: Lookup) -> Gang:
    """Pods that have succeeded count towards the minimum. Tasks count only if their minimums fit within it."""
    group, task = require(lookup, VOLCANO_POD_GROUPS, namespace, name), details.get(_TASK, "")
    if len(group.spec.min_task_member or ()) > _MOST_ROLES:
        raise GangError(f"its PodGroup has more than {_MOST_ROLES} tasks")
    tasks = {each: count for each, count in (group.spec.min_task_member or {}).items() if count > 0}
    size = max(1, group.spec.min_member - max(0, group.status.succeeded))
    if sum(tasks.values()) > size or not tasks:
        return Gang(name, size)
    role = task if task in tasks else ""
    return Gang(name, size, role=role, role_size=tasks.get(role, 0), roles=tuple(sorted(tasks)))


def _kueue(namespace: str, name: str, details: Mapping[str, str], lookup: Lookup) -> Gang:
    """With fast admission the pods may come one after another, as a StatefulSet's do."""
    if details.get(_KUEUE + "fast-admission") == "true":
        return Gang(name, 1)
    return Gang(name, number(_KUEUE + "total-count", details.get(_KUEUE + "total-count", ""), least=1))


_PEERS = (
    Peer((_SIGS,), (), (), _by_pod_group),
    Peer(
        (_SIGS + "/name",),
        (_KOORDINATOR + "name",),
        (_SIGS + "/min-available", _KOORDINATOR + "min-available", _LINKS),
        _koordinator,
    ),
    Peer(("scheduling.x-k8s.io/pod-group",), (), (), _plugins),
    Peer((), ("scheduling.k8s.io/group-name",), (_TASK,), _volcano),
    Peer((_KUEUE + "name",), (_KUEUE + "name",), (_KUEUE + "total-count", _KUEUE + "fast-admission"), _kueue),
)
PEER_LABELS = frozenset(key for peer in _PEERS for key in peer.labels)
PEER_ANNOTATIONS = frozenset(key for peer in _PEERS for key in peer.annotations)


def said_in(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Said | None:
    for peer in _PEERS:
        for keys, given in ((peer.labels, labels), (peer.annotations, annotations)):
            for key in filter(given.get, keys):
                details = {each: annotations.get(each) or labels.get(each) for each in peer.details}
                return Said(peer, key, given[key], Labels({k: text for k, text in details.items() if text}))
    return None
