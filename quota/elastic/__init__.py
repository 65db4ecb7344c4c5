"""Elastic, hierarchical quota: groups that lend what they do not use, and get it back."""

from importlib import import_module
from typing import TYPE_CHECKING

from quota.elastic.model.budget import Budget
from quota.elastic.model.decision import Decision, Reason, Shortfall
from quota.elastic.model.errors import InUseError, InvalidError, NotFoundError, QuotaError, SpecError
from quota.elastic.model.flavor import Flavor
from quota.elastic.model.gang import Gang
from quota.elastic.model.lifetime import Lifetime
from quota.elastic.model.options import Options
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.spec import DEFAULT, ROOT, SYSTEM, QuotaSpec

# These bring in most of the engine, so each is imported at its first use, and not for one who wants plain data.
if TYPE_CHECKING:
    from quota.elastic.manager import GroupQuotaManager
    from quota.elastic.specs.readers import pod_from_object, spec_from_object
    from quota.elastic.state.summary import PodSummary, QuotaInfoSummary
else:
    _MODULES = {
        "GroupQuotaManager": "manager",
        "pod_from_object": "specs.readers",
        "spec_from_object": "specs.readers",
        "PodSummary": "state.summary",
        "QuotaInfoSummary": "state.summary",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]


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
