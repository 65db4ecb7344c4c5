"""The rules that a set of specs must keep."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from quota.elastic.model.errors import SpecError
from quota.elastic.model.spec import BUILT_IN, ROOT, QuotaSpec
from quota.elastic.sharing.tree import QuotaTree, ancestry, reshapes
from quota.elastic.state.membership import Membership
from quota.resources import NO_RESOURCES, ResourceList

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")


class Validator:
    """Judges the tree as it would be with `changed` applied."""

    def __init__(self, tree: QuotaTree, membership: Membership, changed: Iterable[QuotaSpec]) -> None:
        self._tree, self._membership = tree, membership
        self._given = list(changed)
        self._changed = {spec.name: spec for spec in self._given}
        self._new_children: dict[str, list[QuotaSpec]] = {}
        for spec in self._changed.values():
            self._new_children.setdefault(spec.parent, []).append(spec)

    def errors(self) -> Iterator[SpecError]:
        """Causes come before their effects, so the first error is the one to fix."""
        return filter(None, self.errors_in_steps())

    def errors_in_steps(self) -> Iterator[SpecError | None]:
        """The same, with None wherever the caller may pause."""
        seen: set[str] = set()
        for spec in self._given:
            if spec.name in seen:
                yield SpecError(
                    spec.name, "name", "two groups have this name; it must be unique in the cluster"
                )
            seen.add(spec.name)
            yield from _own_errors(spec)
            yield None
        placed = []
        for spec in self._affected():
            placed.append((spec, *ancestry(spec, self._find)))
            yield None
        for spec, chain, problem in sorted(placed, key=lambda entry: len(entry[1])):
            if problem:
                yield SpecError(spec.name, "parent", problem)
            else:
                yield from self._tree_errors(chain)
                yield from _ceiling_errors(chain)
            yield None
        yield from self._min_sum_errors()
        yield from self._claim_errors()

    def _find(self, name: str) -> QuotaSpec | None:
        return self._changed.get(name) or self._tree.spec(name)

    def _children(self, name: str) -> list[QuotaSpec]:
        unchanged = [child.spec for child in self._tree.children(name) if child.name not in self._changed]
        return unchanged + self._new_children.get(name, [])

    def _affected(self) -> Iterable[QuotaSpec]:
        affected = dict(self._changed)
        for spec in self._changed.values():
            old = self._tree.spec(spec.name)
            if old and (reshapes(old, spec) or old.is_parent != spec.is_parent):
                for group in self._tree.descendants(spec.name):
                    affected.setdefault(group.name, group.spec)
        return affected.values()

    def _tree_errors(self, chain: list[QuotaSpec]) -> Iterator[SpecError]:
        spec, tree = chain[0], chain[-1].tree
        if chain[1:] and not chain[1].is_parent:
            yield SpecError(spec.name, "parent", f"{spec.parent} cannot have children: is-parent is not true")
        if spec.tree and spec.tree != tree:
            yield SpecError(spec.name, "tree-id", f"it is {spec.tree!r}, but its parent's is {tree!r}")
        old = self._tree.groups.get(spec.name)
        if old and not old.placement_error and old.tree != tree:
            yield SpecError(spec.name, "tree-id", f"it cannot change from {old.tree!r} to {tree!r}")
        if spec.tree_capacity is None:
            return
        if not spec.tree or spec.parent != ROOT:
            yield SpecError(spec.name, "is-root", "a tree's root needs a tree-id, and cannot have a parent")
        for other in (self._tree.tree_tops | self._changed).values():
            if other.tree == spec.tree and other.tree_capacity is not None and other.name != spec.name:
                yield SpecError(spec.name, "is-root", f"{other.name} is also the root of tree {spec.tree!r}")

    def _min_sum_errors(self) -> Iterator[SpecError | None]:
        for name in dict.fromkeys([*self._new_children, *self._changed]):
            parent, edited = self._find(name), self._new_children.get(name, [])
            # A tree's root follows its nodes, so it may shrink below its children.
            if parent is None or parent.force or (parent.tree_capacity is not None and not edited):
                continue
            total = NO_RESOURCES
            for child in self._children(name):
                total += NO_RESOURCES if child.force else child.min
                yield None
            yield None
            for resource in total.exceeded(total * 0 + parent.min):
                blamed = [child for child in edited if resource in child.min and not child.force]
                if blamed or name in self._changed:
                    yield SpecError(
                        blamed[-1].name if blamed else name,
                        f"min.{resource}",
                        f"the mins of {name}'s children add up to {total[resource]}, "
                        f"more than its own min of {parent.min.get(resource, 0)}",
                    )

    def _claim_errors(self) -> Iterator[SpecError]:
        owners: dict[str, str] = {}
        for spec in self._changed.values():
            for namespace in spec.namespaces:
                others = [name for name in self._membership.claimants(namespace) if name not in self._changed]
                owner = owners.setdefault(namespace, others[0] if others else spec.name)
                if owner != spec.name:
                    yield SpecError(spec.name, "namespaces", f"{owner} also claims {namespace}")


def _own_errors(spec: QuotaSpec) -> Iterator[SpecError]:
    if spec.name in (*BUILT_IN, "root"):
        yield SpecError(spec.name, "name", "it is reserved for a built-in group")
    elif not _NAME.fullmatch(spec.name):
        yield SpecError(
            spec.name,
            "name",
            "a name is 1 to 253 letters, digits, '-', '_' and '.', from a letter or digit",
        )
    lists: dict[str, ResourceList] = {
        "min": spec.min,
        "max": spec.max,
        "shared-weight": spec.shared_weight,
        "total-resource": spec.tree_capacity or NO_RESOURCES,
    }
    for field, resources in lists.items():
        for resource in resources.negative_names():
            yield SpecError(spec.name, f"{field}.{resource}", f"{resources[resource]} is negative")
    if "" in spec.namespaces:
        yield SpecError(spec.name, "namespaces", "a namespace cannot be empty")


def _ceiling_errors(chain: list[QuotaSpec]) -> Iterator[SpecError]:
    spec = chain[0]
    for resource in spec.max if chain[1:] else ():
        if not any(resource in ancestor.max for ancestor in chain[1:]):
            yield SpecError(
                spec.name, f"max.{resource}", f"the max of its parent {spec.parent} does not name it"
            )
    for resource, guarantee in spec.min.items():
        ceiling = next((each.max[resource] for each in chain if resource in each.max), None)
        if ceiling is None and resource not in spec.no_ceiling:
            yield SpecError(spec.name, f"min.{resource}", "max does not name it")
        elif ceiling is not None and ceiling < guarantee:
            yield SpecError(spec.name, f"min.{resource}", f"{guarantee} is more than the max of {ceiling}")
