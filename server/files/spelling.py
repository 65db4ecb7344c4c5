"""Slips in kinds and field names that would otherwise make a part of a manifest vanish without a word."""

from __future__ import annotations

import re
from functools import cache, lru_cache

import msgspec

from quota.objects.devices import ResourceClaimSpec, ResourceClaimTemplateSpec
from quota.objects.flavor import FlavorObject, FlavorSpec
from quota.objects.kinds import FLAVORS, KINDS, find_kind
from quota.objects.meta import LabelSelector, ObjectMeta, Record, Requirement
from quota.objects.pod import Container, ResourceRequirements
from quota.objects.quota_group import QuotaGroup, QuotaGroupBudget, QuotaGroupMeta, QuotaGroupSpec
from quota.objects.quotas import (
    ElasticQuota,
    ElasticQuotaSpec,
    ResourceQuota,
    ResourceQuotaSpec,
    ScopeRequirement,
    ScopeSelector,
)
from server.files.errors import nearest

QUOTAS = (ElasticQuota, QuotaGroup, FlavorObject, ResourceQuota)
_QUOTA_KINDS = [kind for kind in KINDS if kind.record in QUOTAS and kind is not FLAVORS]
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_FORMER_KIND = "resource.k8s.io/v1alpha2", "ResourceClass"
"""Of Kubernetes 1.30. It is no slip for ResourceClaim."""

# The records whose every field is known, each with the API's fields that it does not keep.
_COMPLETE: dict[type[Record], tuple[str, ...]] = {
    ElasticQuota: (),
    ElasticQuotaSpec: (),
    FlavorObject: (),
    FlavorSpec: (),
    QuotaGroup: (),
    QuotaGroupSpec: (),
    QuotaGroupBudget: (),
    QuotaGroupMeta: ("generateName", "managedFields", "selfLink", "clusterName"),
    ResourceQuota: (),
    ResourceQuotaSpec: (),
    ScopeSelector: (),
    ScopeRequirement: (),
    ResourceRequirements: ("claims",),
    ObjectMeta: ("generateName", "generation", "finalizers", "managedFields", "selfLink", "clusterName"),
}
_COMPLETE_IN_QUOTA = (LabelSelector, Requirement)
"""A misspelt key would leave an empty selector, which matches every namespace."""
_VITAL = (
    "metadata",
    "spec",
    "containers",
    "initContainers",
    "resources",
    "allocatable",
    "count",
    "exactly",
    "firstAvailable",
    "allocationMode",
    "requests",
    "selectors",
    "extendedResourceName",
    "resourceClaimTemplateName",
)
"""Fields of other records that decide amounts, and that no real field is near."""


@cache
def field_types(record: type[Record]) -> dict[str, msgspec.inspect.Type]:
    """A record's fields by their names in a manifest."""
    info = msgspec.inspect.type_info(record)
    assert isinstance(info, msgspec.inspect.StructType)
    return {field.encode_name: field.type for field in info.fields}


@lru_cache(maxsize=4096)
def field_problem(record: type[Record], key: str, in_quota: bool) -> str | None:
    """What is wrong with a key that `record` does not keep. Most are fields that fairweir has no use for."""
    known = [*field_types(record), *_COMPLETE.get(record, ())]
    if key in known:
        return None
    if record is Container and key in field_types(ResourceRequirements):
        return "unknown field; indent it under resources"
    if record is ResourceClaimTemplateSpec and key in field_types(ResourceClaimSpec):
        return "unknown field; indent it under a second spec"
    near = nearest(key, known)
    is_complete = record in _COMPLETE or (in_quota and record in _COMPLETE_IN_QUOTA)
    if is_complete and (near or in_quota or record is not ObjectMeta):
        advice = f"did you mean {near}?" if near else f"the fields here are {', '.join(known)}"
        return f"unknown field; {advice}"
    # Elsewhere a near name may be a real field, as a claim's `volumeMode` is near `volumeName`.
    if near and (near.lower() == key.lower() or near in _VITAL):
        return f"unknown field; did you mean {near}?"
    return None


def kind_problem(api_version: str, name: str, spec: object) -> str | None:
    """What is wrong with an apiVersion and kind that come close to a known pair, or sit on a quota's spec."""
    if problem := _pair_problem(api_version, name):
        return problem
    if isinstance(spec, dict) and not find_kind(api_version, name):
        for kind in _QUOTA_KINDS:
            if kind.api_version == api_version and spec.keys() & {"min", "max", "hard"}:
                return f"kind: {name!r} is unknown; did you mean {kind.name}?"
    return None


@lru_cache(maxsize=256)
def _pair_problem(api_version: str, name: str) -> str | None:
    if kind := find_kind(api_version, name):
        if kind.record not in QUOTAS or kind.api_version == api_version:
            return None
        return f"apiVersion: {api_version!r} is unknown; did you mean {kind.api_version}?"
    if not _KIND.fullmatch(name) or name.lower() == "list":
        return f"kind: {name!r} is not a kind; write one such as ElasticQuota, Pod or List"
    if (api_version, name) == _FORMER_KIND:
        return None
    group = api_version.rpartition("/")[0]
    # A custom kind may share a name with a built-in one, as Knative's Service does, but its group has a dot.
    suspects = [kind for kind in KINDS if kind in _QUOTA_KINDS or kind.group == group or "." not in group]
    # Clouds have kinds named Flavor too.
    suspects += [FLAVORS] * bool(FLAVORS not in suspects and nearest(group, [FLAVORS.group]))
    if versions := [kind.api_version for kind in suspects if kind.name == name]:
        return f"apiVersion: {api_version!r} has no {name}; write {' or '.join(versions)}"
    near = nearest(name, (kind.name for kind in suspects))
    return f"kind: {name!r} is unknown; did you mean {near}?" if near else None
