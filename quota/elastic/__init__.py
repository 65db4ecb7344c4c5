"""Elastic, hierarchical quota: groups that lend what they do not use, and get it back."""

from quota.elastic.decision import Decision, Reason, Shortfall
from quota.elastic.errors import InUseError, InvalidError, NotFoundError, QuotaError, SpecError
from quota.elastic.from_objects import pod_from_object, spec_from_object
from quota.elastic.manager import GroupQuotaManager
from quota.elastic.options import Options
from quota.elastic.pod import QuotaPod
from quota.elastic.spec import DEFAULT, ROOT, SYSTEM, QuotaSpec
from quota.elastic.summary import PodSummary, QuotaInfoSummary

__all__ = [
    "DEFAULT",
    "ROOT",
    "SYSTEM",
    "Decision",
    "GroupQuotaManager",
    "InUseError",
    "InvalidError",
    "NotFoundError",
    "Options",
    "PodSummary",
    "QuotaError",
    "QuotaInfoSummary",
    "QuotaPod",
    "QuotaSpec",
    "Reason",
    "Shortfall",
    "SpecError",
    "pod_from_object",
    "spec_from_object",
]
