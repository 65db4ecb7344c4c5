"""Which evaluator answers for which resource, and what is exempt from quota or requires one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from quota.objects.quotas import ScopeRequirement
from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.evaluators.claims import ClaimEvaluator
from quota.resourcequota.evaluators.counts import ObjectCountEvaluator
from quota.resourcequota.evaluators.devices import ResourceClaimEvaluator
from quota.resourcequota.evaluators.pods import PodEvaluator
from quota.resourcequota.evaluators.services import ServiceEvaluator
from quota.resourcequota.scopes import check_scope

_COUNTED_BY_BARE_NAME = ("configmaps", "replicationcontrollers", "resourcequotas", "secrets")
_IGNORED = frozenset(
    {
        "bindings",
        "componentstatuses",
        "events",
        "events.events.k8s.io",
        "localsubjectaccessreviews.authorization.k8s.io",
        "selfsubjectaccessreviews.authorization.k8s.io",
        "selfsubjectreviews.authentication.k8s.io",
        "selfsubjectrulesreviews.authorization.k8s.io",
        "subjectaccessreviews.authorization.k8s.io",
        "tokenreviews.authentication.k8s.io",
    }
)


class Registry:
    """Evaluators, at most one for each resource."""

    def __init__(self, evaluators: Iterable[Evaluator[Any]] = ()) -> None:
        self._evaluators = {evaluator.resource: evaluator for evaluator in evaluators}

    def add(self, evaluator: Evaluator[Any]) -> None:
        """Register an evaluator, in place of any for the same resource."""
        self._evaluators[evaluator.resource] = evaluator

    def remove(self, resource: str) -> None:
        self._evaluators.pop(resource, None)

    def get(self, resource: str) -> Evaluator[Any] | None:
        return self._evaluators.get(resource)

    def list(self) -> list[Evaluator[Any]]:
        return [*self._evaluators.values()]


def _built_in() -> Registry:
    counts = (ObjectCountEvaluator(resource, alias=resource) for resource in _COUNTED_BY_BARE_NAME)
    return Registry([PodEvaluator(), ServiceEvaluator(), ClaimEvaluator(), ResourceClaimEvaluator(), *counts])


@dataclass(frozen=True)
class LimitedResource:
    """Use that is refused unless a quota covers it, as in the API server's ResourceQuotaConfiguration."""

    resource: str
    match_contains: tuple[str, ...] = ()
    """Quota names that contain any of these need a quota."""
    match_scopes: tuple[ScopeRequirement, ...] = ()
    """Objects in any of these scopes need a quota with that scope."""

    def __post_init__(self) -> None:
        for scope in self.match_scopes:
            check_scope(scope)


@dataclass(frozen=True)
class Configuration:
    """By default, that of a Kubernetes API server."""

    evaluators: Registry = field(default_factory=_built_in)
    ignored_resources: frozenset[str] = _IGNORED
    limited_resources: tuple[LimitedResource, ...] = ()

    def evaluator_for(self, resource: str) -> Evaluator[Any] | None:
        """The registered evaluator, or else a plain count. None for an ignored resource."""
        if resource in self.ignored_resources:
            return None
        return self.evaluators.get(resource) or ObjectCountEvaluator(resource)
