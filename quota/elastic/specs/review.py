"""The rules that specs must keep. ApplyQuota, lint, what-if and the Events on invalid objects all come from here."""

from __future__ import annotations

import enum
import heapq
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from quota.elastic.model.budget import LONGEST_DAYS
from quota.elastic.model.errors import SpecError
from quota.elastic.model.flavor import Flavors
from quota.elastic.model.spec import BUILT_IN, ROOT, QuotaSpec, amounts_by_field, counted_by_min
from quota.elastic.sharing.tree import ancestry, reshapes
from quota.elastic.specs.change import Change, is_another_object
from quota.elastic.specs.flavors import flavors_in_use, unknown_flavor, unknown_flavors, why_emptied
from quota.elastic.state.quota_state import QuotaState
from quota.objects.meta import Requirement
from quota.resources import NO_RESOURCES, ResourceList, amount_text
from quota.steps import Steps, in_slices

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")
_NAMED_CHILDREN = 10
_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


class Rule(enum.Enum):
    EXISTS = enum.auto()
    """`subject` is the name that no group has."""
    MINS_FIT_PARENT = enum.auto()
    """`group` is the parent, and `others` are its children that have a min."""
    NO_CYCLE = enum.auto()
    """`subject` is the first group on the cycle that `group` leads to, which may be itself."""
    CLAIMED_ONCE = enum.auto()
    KEEPS_TREE = enum.auto()
    NOT_IN_USE = enum.auto()
    """`subject` says why the group cannot be deleted."""
    FLAVOR_EXISTS = enum.auto()
    OTHER = enum.auto()


@dataclass(frozen=True, slots=True)
class Violation:
    group: str
    field: str
    problem: str
    rule: Rule = Rule.OTHER
    subject: str = ""
    excess: int = 0
    """By how much an amount is out of range."""
    is_new: bool = True
    """False if the rule was broken already, and no less so. A change with only such violations is a repair."""
    others: tuple[str, ...] = ()
    """Further groups, any of which may be the one at fault."""

    @classmethod
    def of(cls, error: SpecError) -> Violation:
        return cls(error.group, error.field, error.problem)

    def error(self) -> SpecError:
        return SpecError(self.group, self.field, self.problem)


def review(state: QuotaState, change: Change) -> Steps[list[Violation]]:
    """The rules that the groups which the change touches would break after it. It changes nothing.

    Causes come before their effects, so the first is the one to fix. Say a parent's min is 10 and its children's are 8,
    8 and 8. Lowering one to 2 still breaks the rule on their sum, but by 8 and not 14, so that violation is not new.
    """
    violations = [*_deletion_violations(state, change), *_names_taken(state, change)]
    violations += [
        Violation(flavors_in_use(state)[each.name], f"Flavor {each.name}", why)
        for each in change.flavors or ()
        if (why := why_emptied(state, each))
    ]
    names = list(dict.fromkeys(spec.name for spec in change.specs))
    after = yield from _View(state, change).violations(names)
    if not after:
        return violations
    existing = [name for name in {*names, *(each.group for each in after)} if name in state.groups]
    before = yield from _View(state, Change()).violations([name for name in existing if name not in BUILT_IN])
    return [*violations, *_without_effects_of_cycles(compared_with(after, before))]


def compared_with(after: Iterable[Violation], before: Iterable[Violation]) -> list[Violation]:
    """`after`, in which those that `before` has too, and no less so, are not new."""
    old = {_identity(each): each.excess for each in before}
    return [replace(it, is_new=it.is_new and it.excess > old.get(_identity(it), -1)) for it in after]


def _without_effects_of_cycles(violations: list[Violation]) -> Iterator[Violation]:
    """The groups below a cycle lead into it, and a group on it counts among its own descendants."""
    cycles = {
        each.group: each for each in violations if each.rule is Rule.NO_CYCLE and each.subject == each.group
    }
    for each in violations:
        cause = cycles.get({Rule.NO_CYCLE: each.subject, Rule.MINS_FIT_PARENT: each.group}.get(each.rule, ""))
        if cause is None or cause is each or (each.is_new and not cause.is_new):
            yield each


def review_all(state: QuotaState) -> Steps[list[Violation]]:
    """The rules that the groups which have a place in the tree break as they are.

    A tree's root follows its nodes, so it is no fault that it has shrunk below its children.
    """
    names = [group.name for group in state.tree if group.shares]
    return [
        each
        for each in (yield from _View(state, Change()).violations(names))
        if not (each.rule is Rule.MINS_FIT_PARENT and each.group in state.tree.tree_tops)
    ]


def doubted_by(state: QuotaState, violations: Iterable[Violation]) -> dict[str, str]:
    """By group: why its limits are in doubt, given `review_all`'s violations. A claim that loses changes no limit."""
    broken = {group.name: group.placement_error for group in state.tree if group.placement_error}
    for each in violations:
        if each.rule is not Rule.CLAIMED_ONCE:
            broken.setdefault(each.group, f"{each.field}: {each.problem}")
    return broken


def _identity(violation: Violation) -> tuple[str, ...]:
    if violation.rule in (Rule.MINS_FIT_PARENT, Rule.FLAVOR_EXISTS):
        return violation.group, violation.field, violation.rule.name
    return violation.group, violation.field, "" if violation.excess else violation.problem


def _deletion_violations(state: QuotaState, change: Change) -> Iterator[Violation]:
    given = {spec.name for spec in change.specs}
    for name in sorted(change.deleted):
        children = {child.name for child in state.tree.children(name)} - change.deleted - given
        if name in (*BUILT_IN, "root"):
            yield Violation(name, "delete", "it is built in", Rule.NOT_IN_USE, "is built in")
        elif name not in state.groups:
            yield Violation(name, "delete", "there is no such group", Rule.EXISTS, name)
        elif children and name not in given:
            why = f"has children: {', '.join(sorted(children)[:10])}"
            yield Violation(name, "delete", f"it {why}", Rule.NOT_IN_USE, why)


def repeated_names(specs: Sequence[QuotaSpec]) -> dict[int, int]:
    """By position: the specs whose name an earlier one has, and where that is. The first keeps the name."""
    first: dict[str, int] = {}
    return {at: first[spec.name] for at, spec in enumerate(specs) if first.setdefault(spec.name, at) != at}


def names_given_twice(specs: Sequence[QuotaSpec]) -> list[Violation]:
    problem = "two groups have this name; it must be unique in the cluster"
    return [Violation(specs[at].name, "name", problem) for at in repeated_names(specs)]


def _names_taken(state: QuotaState, change: Change) -> Iterator[Violation]:
    yield from names_given_twice(change.specs)
    for spec in change.specs if change.is_of_objects else ():
        old = None if spec.name in change.deleted or spec.name in BUILT_IN else state.tree.spec(spec.name)
        if old and is_another_object(old, spec):
            owner = "a QuotaGroup" if old.is_quota_group else f"an ElasticQuota in namespace {old.namespace}"
            yield Violation(spec.name, "name", f"{owner} has this name")


class _View:
    """The specs as they would be after a change. Of two with one name, the first counts."""

    def __init__(self, state: QuotaState, change: Change) -> None:
        self._tree, self._membership, self._deleted = state.tree, state.membership, change.deleted
        self._changed = {spec.name: spec for spec in reversed(change.specs)}
        self._flavors = state.flavors if change.flavors is None else Flavors(change.flavors)
        self._has_flavors = bool(self._flavors.by_name or state.flavors.by_name or state.options.in_cluster)
        """Otherwise an `@` is just a part of a resource's name."""
        self._new_children: dict[str, list[QuotaSpec]] = {}
        for spec in reversed(self._changed.values()):
            self._new_children.setdefault(spec.parent, []).append(spec)

    def violations(self, names: list[str]) -> Steps[list[Violation]]:
        specs = {name: spec for name in names if (spec := self._find(name))}
        found: list[Violation] = []
        for spec in specs.values():
            found += _own_violations(spec)
            for field, problem in unknown_flavors(spec, self._flavors) if self._has_flavors else ():
                found.append(Violation(spec.name, field, problem, Rule.FLAVOR_EXISTS))
            yield
        placed = []
        for spec in self._affected(specs):
            placed.append((spec, *ancestry(spec, self._find)))
            yield
        for spec, chain, problem in sorted(placed, key=lambda entry: len(entry[1])):
            if not problem:
                found += [*self._tree_violations(chain), *_ceiling_violations(chain, self._flavors)]
            elif any(each.name == chain[-1].parent for each in chain):
                found.append(Violation(spec.name, "parent", problem, Rule.NO_CYCLE, chain[-1].parent))
            elif self._find(missing := chain[-1].parent):
                found.append(Violation(spec.name, "parent", problem))
            else:
                found.append(Violation(spec.name, "parent", problem, Rule.EXISTS, missing))
            yield
        for name in dict.fromkeys([*(spec.parent for spec in specs.values()), *specs]):
            found += yield from self._min_sum_violations(name, specs)
        return [
            *(each for each in found if not self._follows_unknown_flavor(each)),
            *self._claim_violations(specs),
        ]

    def _follows_unknown_flavor(self, violation: Violation) -> bool:
        resource = violation.field.partition(".")[2]
        is_effect = self._has_flavors and violation.rule is not Rule.FLAVOR_EXISTS
        return is_effect and bool(unknown_flavor(resource, self._flavors))

    def _is_replaced(self, name: str) -> bool:
        return name in self._changed or name in self._deleted

    def _find(self, name: str) -> QuotaSpec | None:
        return self._changed.get(name) if self._is_replaced(name) else self._tree.spec(name)

    def _affected(self, specs: Mapping[str, QuotaSpec]) -> Iterable[QuotaSpec]:
        affected = dict(specs)
        for spec in self._changed.values():
            old = self._tree.spec(spec.name)
            if old and (reshapes(old, spec) or _takes_children(old) != _takes_children(spec)):
                below = (self._find(group.name) for group in self._tree.descendants(spec.name))
                affected |= {each.name: each for each in below if each}
        return affected.values()

    def _tree_violations(self, chain: list[QuotaSpec]) -> Iterator[Violation]:
        spec, tree = chain[0], chain[-1].tree
        if chain[1:] and not (_takes_children(chain[1]) or spec.is_quota_group):
            yield Violation(spec.name, "parent", f"{spec.parent} cannot have children: is-parent is not true")
        if spec.tree and spec.tree != tree:
            yield Violation(spec.name, "tree-id", f"it is {spec.tree!r}, but its parent's is {tree!r}")
        old = None if spec.name in self._deleted else self._tree.groups.get(spec.name)
        if old and not old.placement_error and old.tree != tree:
            yield Violation(
                spec.name, "tree-id", f"it cannot change from {old.tree!r} to {tree!r}", Rule.KEEPS_TREE
            )
        if spec.tree_capacity is None:
            return
        if not spec.tree or spec.parent != ROOT:
            yield Violation(spec.name, "is-root", "a tree's root needs a tree-id, and cannot have a parent")
        for other in filter(None, map(self._find, {**self._tree.tree_tops, **self._changed})):
            if other.tree == spec.tree and other.tree_capacity is not None and other.name != spec.name:
                yield Violation(spec.name, "is-root", f"{other.name} is also the root of tree {spec.tree!r}")

    def _min_sum_violations(self, name: str, specs: Mapping[str, QuotaSpec]) -> Steps[list[Violation]]:
        parent = self._find(name)
        if parent is None or parent.force:
            return []
        children = [child.spec for child in self._tree.children(name) if not self._is_replaced(child.name)]
        children += self._new_children.get(name, [])
        edited = [child for child in children if child.name in specs]
        # A tree's root may shrink below its children, but they may not grow past it.
        if parent.tree_capacity is not None and not edited:
            return []
        total, full = NO_RESOURCES, self._flavors.with_plain_totals
        for some in in_slices(children, 64):
            total = sum((full(child.min) for child in some if not child.force), total)
            yield
        found = []
        for resource in total.exceeded(total * 0 + full(parent.min)):
            if name in specs or any(resource in full(child.min) and not child.force for child in edited):
                with_plain = [replace(each, min=full(each.min)) for each in (parent, *children)]
                found.append(_mins_too_large(with_plain[0], with_plain[1:], total, resource))
        return found

    def _claim_violations(self, specs: Mapping[str, QuotaSpec]) -> Iterator[Violation]:
        """A group that claims a namespace already keeps it, and of several that do, the one that has its pods."""
        owners: dict[str, str] = {}
        for spec in specs.values():
            for namespace in spec.namespaces:
                claimants = map(self._find, self._membership.claimants(namespace))
                earlier = next(
                    (each.name for each in claimants if each and namespace in each.namespaces), spec.name
                )
                if (owner := owners.setdefault(namespace, earlier)) != spec.name:
                    yield Violation(
                        spec.name, "namespaces", f"{owner} also claims {namespace}", Rule.CLAIMED_ONCE
                    )


def _takes_children(spec: QuotaSpec) -> bool:
    return spec.is_parent or spec.is_quota_group


def _mins_too_large(
    parent: QuotaSpec, children: list[QuotaSpec], total: ResourceList, resource: str
) -> Violation:
    """It is the parent's, since nothing tells which child is wrong."""
    mins = {
        each.name: amount
        for each in children
        if (amount := each.min.amounts.get(resource)) and not each.force
    }
    largest = heapq.nsmallest(_NAMED_CHILDREN, mins, key=lambda name: (-mins[name], name))
    listed = [f"{name} {amount_text(resource, mins[name])}" for name in largest]
    listed += [f"{len(mins) - len(largest)} more"] * (len(mins) > len(largest))
    problem = (
        f"the mins of {parent.name}'s children add up to {total[resource]}, "
        f"more than its own min of {parent.min.get(resource, 0)}: {', '.join(listed)}"
    )
    excess = _excess(total, parent.min, resource)
    return Violation(
        parent.name, f"min.{resource}", problem, Rule.MINS_FIT_PARENT, excess=excess, others=tuple(mins)
    )


def _excess(amounts: ResourceList, limits: ResourceList, resource: str) -> int:
    return max(1, amounts.amounts[resource] - limits.amounts.get(resource, 0))


def _own_violations(spec: QuotaSpec) -> Iterator[Violation]:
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


def _ceiling_violations(chain: list[QuotaSpec], flavors: Flavors) -> Iterator[Violation]:
    """To name a resource in any flavor is to name it."""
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
            yield Violation(spec.name, f"min.{resource}", problem, excess=_excess(mins, limits, resource))
