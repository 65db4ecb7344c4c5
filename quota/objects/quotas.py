"""The objects that set limits: ElasticQuota, ResourceQuota and LimitRange. QuotaGroup has a file of its own."""

from __future__ import annotations

from quota.objects.meta import Object, Record
from quota.objects.quota_group import QuotaGroup
from quota.resources import NO_RESOURCES, ResourceList


class ElasticQuotaSpec(Record):
    min: ResourceList = NO_RESOURCES
    max: ResourceList = NO_RESOURCES


class QuotaStatus(Record):
    used: ResourceList = NO_RESOURCES


class ElasticQuota(Object):
    """Koordinator's or scheduler-plugins'; `api_version` tells which."""

    spec: ElasticQuotaSpec = ElasticQuotaSpec()
    status: QuotaStatus = QuotaStatus()


GroupObject = ElasticQuota | QuotaGroup
"""An object that stands for a group."""


class ScopeRequirement(Record):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(Record):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Record):
    hard: ResourceList = NO_RESOURCES
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector | None = None


class ResourceQuota(Object):
    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    status: QuotaStatus = QuotaStatus()


class LimitRangeItem(Record):
    type: str = ""
    min: ResourceList = NO_RESOURCES
    max: ResourceList = NO_RESOURCES
    default: ResourceList = NO_RESOURCES
    default_request: ResourceList = NO_RESOURCES
    max_limit_request_ratio: ResourceList = NO_RESOURCES


class LimitRangeSpec(Record):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(Object):
    spec: LimitRangeSpec = LimitRangeSpec()
