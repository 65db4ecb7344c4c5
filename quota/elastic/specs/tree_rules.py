"""The rules that groups must keep together: parents, trees, the sums of mins, and claims on namespaces."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from quota.elastic.model.flavor import Flavors
from quota.elastic.model.spec import ROOT, QuotaSpec
from quota.elastic.sharing.tree import ancestry, reshapes
from quota.elastic.specs.change import Change
from quota.elastic.specs.flavors import unknown_flavor, unknown_flavors
from quota.elastic.specs.group_rules import ceiling_violations, excess_of, own_violations
from quota.elastic.specs.violations import Rule, Violation
from quota.elastic.state.quota_state import QuotaState
from quota.resources import NO_RESOURCES, ResourceList, amount_text
from quota.steps import Steps, in_slices

NAMED_CHILDREN = 10


class ProposedSpecs:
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
            found += own_violations(spec)
            for field, problem in unknown_flavors(spec, self._flavors) if self._has_flavors else ():
                found.append(Violation(spec.name, field, problem, Rule.FLAVOR_EXISTS))
            yield
        placed = []
        for spec in self._affected(specs):
            placed.append((spec, *ancestry(spec, self._find)))
            yield
        for spec, chain, problem in sorted(placed, key=lambda entry: len(entry[1])):
            if not problem:
                found += [*self._tree_violations(chain), *ceiling_violations(chain, self._flavors)]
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
                    problem = f"group {owner} also claims namespace {namespace}"
                    yield Violation(spec.name, "namespaces", problem, Rule.CLAIMED_ONCE)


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
    largest = heapq.nsmallest(NAMED_CHILDREN, mins, key=lambda name: (-mins[name], name))
    listed = [f"{name} {amount_text(resource, mins[name])}" for name in largest]
    listed += [f"{len(mins) - len(largest)} more"] * (len(mins) > len(largest))
    problem = (
        f"the mins of {parent.name}'s children add up to {total[resource]}, "
        f"more than its own min of {parent.min.get(resource, 0)}: {', '.join(listed)}"
    )
    excess = excess_of(total, parent.min, resource)
    return Violation(
        parent.name, f"min.{resource}", problem, Rule.MINS_FIT_PARENT, excess=excess, others=tuple(mins)
    )
