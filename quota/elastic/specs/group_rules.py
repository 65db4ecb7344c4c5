"""The rules on one group's own fields, and on what its ancestors' maxes must name."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator

from quota.elastic.model.budget import LONGEST_DAYS
from quota.elastic.model.flavor import Flavors
from quota.elastic.model.spec import BUILT_IN, QuotaSpec, amounts_by_field, counted_by_min
from quota.elastic.specs.violations import Violation
from quota.objects.meta import Requirement
from quota.resources import ResourceList

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")
_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


def own_violations(spec: QuotaSpec) -> Iterator[Violation]:
    if spec.name in (*BUILT_IN, "root"):
        yield Violation(spec.name, "name", "it is reserved for a built-in group")
    elif not _NAME.fullmatch(spec.name):
        yield Violation(
            spec.name, "name", "a name is 1 to 253 letters, digits, '-', '_' and '.', from a letter or digit"
        )
    for field, resources in amounts_by_field(spec).items():
        for resource in resources.negative_names():
            yield Violation(spec.name, f"{field}.{resource}", f"{resources[resource]} is negative")
    if "" in spec.namespaces:
        yield Violation(spec.name, "namespaces", "a namespace cannot be empty")
    if not (spec.reserve_after is None or spec.reserve_after >= 0):
        yield Violation(
            spec.name, "reserveAfter", f"it cannot be {spec.reserve_after}: it is a number of seconds"
        )
    if not (spec.min_runtime is None or 0 <= spec.min_runtime < math.inf):
        yield Violation(
            spec.name, "minRuntime", f"it cannot be {spec.min_runtime}: it is a number of seconds"
        )
    if spec.budget and spec.budget.period not in LONGEST_DAYS:
        yield Violation(
            spec.name, "budget.period", f"{spec.budget.period!r} is not a period: write Day, Week or Month"
        )
    if spec.budget and not spec.budget.hours:
        yield Violation(spec.name, "budget.hours", "it names no resource")
    for each in spec.namespace_selector.match_expressions if spec.namespace_selector else ():
        if problem := _expression_problem(each):
            yield Violation(spec.name, "namespaceSelector", problem)


def _expression_problem(expression: Requirement) -> str:
    key, operator = expression.key, expression.operator
    if not key:
        return "an expression needs a key"
    if operator not in _TAKES_VALUES:
        return f"{key}: {operator!r} is not an operator; write one of {', '.join(_TAKES_VALUES)}"
    if _TAKES_VALUES[operator] != bool(expression.values):
        return f"{key}: {operator} {'needs' if _TAKES_VALUES[operator] else 'takes no'} values"
    return ""


def ceiling_violations(chain: list[QuotaSpec], flavors: Flavors) -> Iterator[Violation]:
    """`chain` is the group and its ancestors. A max that names a resource in any flavor names that resource."""
    spec, mins = chain[0], flavors.with_plain_totals(chain[0].min)

    def names(resource: str, among: Iterable[str]) -> bool:
        return flavors.plain(resource) in map(flavors.plain, among)

    for resource in spec.max if chain[1:] else ():
        if not any(names(resource, [*ancestor.max, *counted_by_min(ancestor)]) for ancestor in chain[1:]):
            yield Violation(
                spec.name, f"max.{resource}", f"the max of its parent {spec.parent} does not name it"
            )
    for resource in spec.budget.hours if spec.budget else ():
        if not any(names(resource, [*it.max, *it.no_ceiling, *counted_by_min(it)]) for it in chain):
            yield Violation(spec.name, f"budget.hours.{resource}", "max does not name it")
    for resource, guarantee in mins.items():
        limits = next((each.max for each in chain if resource in each.max), None)
        if limits is None and not (
            names(resource, spec.no_ceiling)
            or any(names(resource, [*it.max, *counted_by_min(it)]) for it in chain)
        ):
            if resource in spec.min:
                yield Violation(spec.name, f"min.{resource}", "max does not name it")
        elif limits is not None and limits[resource] < guarantee:
            what = "" if spec.min.get(resource) == guarantee else ", the sum of its flavors' mins,"
            problem = f"{guarantee}{what} is more than the max of {limits[resource]}"
            yield Violation(spec.name, f"min.{resource}", problem, excess=excess_of(mins, limits, resource))


def excess_of(amounts: ResourceList, limits: ResourceList, resource: str) -> int:
    return max(1, amounts.amounts[resource] - limits.amounts.get(resource, 0))
