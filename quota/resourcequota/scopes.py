"""A quota's scopes: which ones are valid, and what their operators mean."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from quota.objects.meta import Requirement
from quota.objects.quotas import ResourceQuota, ScopeRequirement, ScopeSelector

_POD_RESOURCES = {"pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"}
_STANDARD_RESOURCES_OF_SCOPE = {
    "BestEffort": {"pods"},
    "CrossNamespacePodAffinity": _POD_RESOURCES,
    "NotBestEffort": _POD_RESOURCES,
    "NotTerminating": _POD_RESOURCES,
    "PriorityClass": _POD_RESOURCES,
    "Terminating": _POD_RESOURCES,
    "VolumeAttributesClass": {"persistentvolumeclaims", "requests.storage"},
}
_SCOPES_WITH_VALUES = ("PriorityClass", "VolumeAttributesClass")
_OPPOSITES = (("BestEffort", "NotBestEffort"), ("Terminating", "NotTerminating"))


class ScopeError(ValueError):
    """A scope is one that the API server would not accept."""


def requirements(scopes: Iterable[str], selector: ScopeSelector | None) -> tuple[ScopeRequirement, ...]:
    """Both ways of writing scopes as one list, all of which an object must match."""
    found = tuple(ScopeRequirement(scope_name=name, operator="Exists") for name in scopes)
    found += selector.match_expressions if selector else ()
    for scope in found:
        check_scope(scope)
    return found


def scopes_of(quota: ResourceQuota) -> tuple[ScopeRequirement, ...]:
    """A quota's scopes. Raises `ScopeError`, naming the quota, if the API server would refuse them."""
    spec = quota.spec
    try:
        found = requirements(spec.scopes, spec.scope_selector)
        for scope in found:
            for name in spec.hard:
                if "/" not in name and name not in _STANDARD_RESOURCES_OF_SCOPE[scope.scope_name]:
                    raise ScopeError(f"scope {scope.scope_name} does not apply to {name}")
        selected = [scope.scope_name for scope in found[len(spec.scopes) :]]
        for one, other in _OPPOSITES:
            if any(one in names and other in names for names in (spec.scopes, selected)):
                raise ScopeError(f"scopes {one} and {other} conflict")
    except ScopeError as error:
        raise ScopeError(f"ResourceQuota {quota.metadata.key}: {error}") from None
    return found


def check_scope(scope: ScopeRequirement) -> None:
    name, operator = scope.scope_name, scope.operator
    if name not in _STANDARD_RESOURCES_OF_SCOPE:
        raise ScopeError(f"{name!r} is not a scope: use one of {', '.join(_STANDARD_RESOURCES_OF_SCOPE)}")
    operators = ("In", "NotIn", "Exists", "DoesNotExist") if name in _SCOPES_WITH_VALUES else ("Exists",)
    if operator not in operators:
        raise ScopeError(f"scope {name} takes the operator {' or '.join(operators)}, not {operator!r}")
    if bool(scope.values) != (operator in ("In", "NotIn")):
        raise ScopeError(
            f"scope {name} with {operator} takes {'no' if scope.values else 'one or more'} values"
        )


def selects(scope: ScopeRequirement, classes: Collection[str]) -> bool:
    """Whether any class that an object names meets the scope or, if it names none, whether that does."""
    requirement = Requirement(key="class", operator=scope.operator, values=scope.values)
    if not classes:
        return requirement.matches({})
    return any(requirement.matches({"class": name}) for name in classes)
