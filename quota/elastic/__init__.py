"""Elastic, hierarchical quota: groups that lend what they do not use, and get it back."""

from quota.elastic.manager import GroupQuotaManager
from quota.elastic.model.budget import Budget
from quota.elastic.model.decision import Decision, Reason, Shortfall
from quota.elastic.model.errors import InUseError, InvalidError, NotFoundError, QuotaError, SpecError
from quota.elastic.model.flavor import Flavor
from quota.elastic.model.gang import Gang
from quota.elastic.model.lifetime import Lifetime
from quota.elastic.model.options import Options
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.spec import DEFAULT, ROOT, SYSTEM, QuotaSpec
from quota.elastic.specs.readers import pod_from_object, spec_from_object
from quota.elastic.state.summary import PodSummary, QuotaInfoSummary

__all__ = [
    "DEFAULT",
    "ROOT",
    "SYSTEM",
    "Budget",
    "Decision",
    "Flavor",
    "Gang",
    "GroupQuotaManager",
    "InUseError",
    "InvalidError",
    "Lifetime",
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
