"""Why the API server would reject a quota that fairweir can read: its schema, and then its rules for values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, SYSTEM
from quota.objects import QuotaGroup, ResourceQuota
from quota.objects.flavor import FlavorObject
from quota.objects.meta import ObjectMeta
from quota.objects.pod_resources import is_extended
from quota.resourcequota.scopes import ScopeError, scopes_of
from server.files import api_schema
from server.files.documents import Document

_SCHEMAS: dict[type, api_schema.Check] = {
    ResourceQuota: api_schema.RESOURCE_QUOTA,
    QuotaGroup: api_schema.QUOTA_GROUP,
    FlavorObject: api_schema.FLAVOR,
}
_MOST_RESOURCES, _MOST_EXPRESSIONS, _MOST_NODE_LABELS = 128, 64, 32
"""In a QuotaGroup or a Flavor, by the chart's CRDs."""
_MAX_ANNOTATIONS = 256 * 1024
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"(?=[^/]{{1,253}}(/|\Z)){_DNS_LABEL}(\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_ENDS = "with a letter or digit at each end"
_NAME = _SUBDOMAIN, f"up to 253 lower-case letters, digits, '-' and '.', {_ENDS} and beside each '.'"
_NAMESPACE = rf"(?=.{{1,63}}\Z){_DNS_LABEL}", f"up to 63 lower-case letters, digits and '-', {_ENDS}"
_VALUE = f"({_WORD})?", f"up to 63 letters, digits, '-', '_' and '.', {_ENDS}"
_KEY = f"({_SUBDOMAIN}/)?{_WORD}", f"{_VALUE[1]}, after an optional prefix such as example.com/"

_OWN_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_COUNTS = (
    *("pods", "services", "services.nodeports", "services.loadbalancers", "replicationcontrollers"),
    *("resourcequotas", "secrets", "configmaps", "persistentvolumeclaims"),
)
_AMOUNTS = re.compile(
    r"(requests\.|limits\.)?(cpu|memory|ephemeral-storage)|requests\.storage|(requests\.)?hugepages-.*"
)


def rejections(written: dict[str, Any], document: Document) -> Iterator[str]:
    """`written` is a quota of any kind as it was parsed, and `document` what was made of it."""
    quota = document.object
    yield from _SCHEMAS.get(type(quota), api_schema.ELASTIC_QUOTA)(written, "")
    yield from _names(written["metadata"], quota.metadata)
    yield from _annotations(document)
    yield from _owners(written["metadata"], quota.metadata)
    if isinstance(quota, ResourceQuota):
        yield from _resource_quota(written, quota)
    elif isinstance(quota, QuotaGroup):
        yield from _quota_group(quota)
    elif isinstance(quota, FlavorObject):
        yield from _flavor(quota)


def _misfit(path: str, text: str, rule: tuple[str, str]) -> Iterator[str]:
    if not re.fullmatch(rule[0], text):
        yield f"{path}: {text!r} is not allowed; write {rule[1]}"


def _names(written: dict[str, Any], metadata: ObjectMeta) -> Iterator[str]:
    if written.get("name") in (None, ""):
        yield "metadata.name: missing; kubectl apply does not take generateName in its place"
    else:
        yield from _misfit("metadata.name", metadata.name, _NAME)
    if (prefix := written.get("generateName")) and type(prefix) is str:
        yield from _misfit("metadata.generateName", re.sub(r".-\Z", "a", prefix), _NAME)
    if metadata.namespace:
        yield from _misfit("metadata.namespace", metadata.namespace, _NAMESPACE)
    for key, text in metadata.labels.items():
        yield from _misfit("metadata.labels", key, _KEY)
        yield from _misfit(f"metadata.labels.{key}", text, _VALUE)


def _annotations(document: Document) -> Iterator[str]:
    annotations = document.body["metadata"].get("annotations", {})
    for key in annotations:
        yield from _misfit("metadata.annotations", key.lower(), _KEY)
    # kubectl apply replaces that annotation with a copy of the whole object, the other annotations included.
    copy = len(document.json) - len(str(annotations.pop(_LAST_APPLIED, "")))
    if copy + sum(len(f"{key}{text}".encode()) for key, text in annotations.items()) > _MAX_ANNOTATIONS:
        yield "metadata.annotations: with the copy of the object that kubectl apply adds, they exceed 256 KiB"


def _owners(written: dict[str, Any], metadata: ObjectMeta) -> Iterator[str]:
    for key in ("ownerReferences", "finalizers"):
        yield from _empty_items(written, key, "metadata")
    for owner in metadata.owner_references:
        version = re.fullmatch(r"([^/]*/)?[^/]+", owner.api_version)
        if not (version and owner.kind and owner.name and owner.uid):
            yield "metadata.ownerReferences: each needs an apiVersion, a kind, a name and a uid"
        elif (owner.api_version, owner.kind) == ("v1", "Event"):
            yield "metadata.ownerReferences: an Event cannot be an owner"
    if sum(owner.controller for owner in set(metadata.owner_references)) > 1:
        yield "metadata.ownerReferences: only one may be the controller"
    for finalizer in metadata.finalizers:
        yield from _misfit("metadata.finalizers", finalizer, _KEY)
    if {"orphan", "foregroundDeletion"} <= set(metadata.finalizers):
        yield "metadata.finalizers: orphan and foregroundDeletion exclude each other"


def _empty_items(written: Any, key: str, path: str) -> Iterator[str]:
    """The reader drops them, and the server takes each for an empty value."""
    if type(written) is dict and None in (written.get(key) or ()):
        yield f"{path}.{key}: an item is empty; remove it"


def _quota_group(quota: QuotaGroup) -> Iterator[str]:
    """What the CRD refuses beyond its types, and that is no error to fairweir already."""
    spec = quota.spec
    if quota.metadata.name in (ROOT, DEFAULT, SYSTEM):
        yield "metadata.name: it is reserved for a built-in group"
    if len(set(spec.namespaces)) < len(spec.namespaces):
        yield "spec.namespaces: a namespace is listed twice"
    if spec.namespace_selector and len(spec.namespace_selector.match_expressions) > _MOST_EXPRESSIONS:
        yield f"spec.namespaceSelector.matchExpressions: there may be at most {_MOST_EXPRESSIONS}"
    lists = {"min": spec.min, "max": spec.max, "weight": spec.weight, "lendingLimit": spec.lending_limit}
    lists |= {"budget.hours": spec.budget.hours} if spec.budget else {}
    for field, amounts in lists.items():
        yield from _amounts(field, amounts)


def _flavor(flavor: FlavorObject) -> Iterator[str]:
    if len(flavor.spec.node_labels) > _MOST_NODE_LABELS:
        yield f"spec.nodeLabels: there may be at most {_MOST_NODE_LABELS}"
    for key in flavor.spec.node_labels:
        yield from _misfit("spec.nodeLabels", key, _KEY)
    yield from _amounts("capacity", flavor.spec.capacity)


def _amounts(field: str, amounts: ResourceList) -> Iterator[str]:
    if len(amounts) > _MOST_RESOURCES:
        yield f"spec.{field}: it may name at most {_MOST_RESOURCES} resources"
    yield from (f"spec.{field}.{name}: a resource name is ASCII" for name in amounts if not name.isascii())


def _resource_quota(written: dict[str, Any], quota: ResourceQuota) -> Iterator[str]:
    for finalizer in quota.metadata.finalizers:
        if "/" not in finalizer and finalizer not in _OWN_FINALIZERS:
            yield f"metadata.finalizers: {finalizer!r} needs a prefix, such as example.com/"
    if type(generation := api_schema.sent(written["metadata"].get("generation"))) is int and generation < 0:
        yield "metadata.generation: it is negative"
    for name, amount in quota.spec.hard.items():
        yield from _misfit("spec.hard", name, _KEY)
        if "/" not in name and name not in _COUNTS and not _AMOUNTS.fullmatch(name):
            yield f"spec.hard.{name}: not a resource for quota; write one such as requests.cpu or count/jobs.batch"
        is_whole = name in _COUNTS or (is_extended(name) and not name.startswith("requests."))
        # The server makes the test in thousandths, so beyond 64 bits of them its verdict is chance.
        if is_whole and (amount.milli_value % 1000 or amount.milli_value >= 2**63):
            yield f"spec.hard.{name}: {amount} is not a whole number, or is too large"
    spec = written.get("spec") or {}
    yield from _empty_items(spec, "scopes", "spec")
    yield from _empty_items(spec.get("scopeSelector"), "matchExpressions", "spec.scopeSelector")
    try:
        scopes_of(quota)
    except ScopeError as error:
        yield f"spec: {str(error).partition(': ')[2]}"
