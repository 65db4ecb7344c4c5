"""Kubernetes' ResourceQuota: what objects use, and whether the API server would admit one more."""

from quota.objects.quotas import ScopeRequirement, ScopeSelector
from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.evaluators.claims import ClaimEvaluator
from quota.resourcequota.evaluators.counts import ObjectCountEvaluator
from quota.resourcequota.evaluators.devices import ResourceClaimEvaluator
from quota.resourcequota.evaluators.pods import PodEvaluator
from quota.resourcequota.evaluators.services import ServiceEvaluator
from quota.resourcequota.ledger import Ledger
from quota.resourcequota.lister import Lister, MemoryLister, NotSyncedError, resource_of
from quota.resourcequota.registry import Configuration, LimitedResource, Registry
from quota.resourcequota.request import Operation, Request
from quota.resourcequota.scopes import ScopeError
from quota.resourcequota.usage import (
    QuotaUsage,
    namespace_usage,
    namespace_usage_in_slices,
    quota_usage,
    quota_usage_in_slices,
)
from quota.resourcequota.verdict import Refusal, Verdict

__all__ = [
    "ClaimEvaluator",
    "Configuration",
    "Evaluator",
    "Ledger",
    "LimitedResource",
    "Lister",
    "MemoryLister",
    "NotSyncedError",
    "ObjectCountEvaluator",
    "Operation",
    "PodEvaluator",
    "QuotaUsage",
    "Refusal",
    "Registry",
    "Request",
    "ResourceClaimEvaluator",
    "ScopeError",
    "ScopeRequirement",
    "ScopeSelector",
    "ServiceEvaluator",
    "Verdict",
    "namespace_usage",
    "namespace_usage_in_slices",
    "quota_usage",
    "quota_usage_in_slices",
    "resource_of",
]
