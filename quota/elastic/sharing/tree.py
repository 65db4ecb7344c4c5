"""The shape of the groups: who is whose child, in which tree, and what each tree has to share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from operator import attrgetter

from quota.elastic.model.flavor import Flavors
from quota.elastic.model.options import Options
from quota.elastic.model.spec import DEFAULT, ROOT, SYSTEM, QuotaSpec, counted_by_min
from quota.elastic.sharing.quota_info import QuotaInfo

MAX_DEPTH = 32
_INHERITED: Callable[[QuotaSpec], object] = attrgetter(
    "parent", "max", "no_ceiling", "tree", "reserve_after", "min_runtime"
)


def ancestry(spec: QuotaSpec, find: Callable[[str], QuotaSpec | None]) -> tuple[list[QuotaSpec], str]:
    """The spec and its ancestors, nearest first, and why they do not reach the root if they do not."""
    chain = [spec]
    while (name := chain[-1].parent) != ROOT:
        if any(name == each.name for each in chain):
            return chain, f"parents form a cycle: {' -> '.join([*(each.name for each in chain), name])}"
        if name in (DEFAULT, SYSTEM):
            return chain, f"{name} is built in and cannot be a parent"
        parent = find(name)
        if parent is None:
            return chain, f"{'parent' if len(chain) == 1 else 'ancestor'} {name} does not exist"
        if len(chain) == MAX_DEPTH:
            return chain, f"a tree is at most {MAX_DEPTH} levels deep"
        chain.append(parent)
    return chain, ""


def reshapes(old: QuotaSpec, new: QuotaSpec) -> bool:
    """Whether an edit touches what descendants inherit."""
    return _INHERITED(old) != _INHERITED(new) or counted_by_min(old) != counted_by_min(new)


class QuotaTree:
    """Accepts any specs in any order. A group that cannot be placed stands apart until it can."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.flavors = Flavors()
        self.groups: dict[str, QuotaInfo] = {}
        """All but the roots."""
        self.roots: dict[str, QuotaInfo] = {}
        """By tree id. The default tree's is empty."""
        self.tree_tops: dict[str, QuotaSpec] = {}
        """The specs that give a tree its capacity, by name."""
        self.non_lending: dict[str, QuotaInfo] = {}
        """The groups that keep their min, or a part of it, for themselves."""
        self.with_min_runtime: set[str] = set()
        """The groups that state one above zero."""
        self._children: dict[str, dict[str, QuotaInfo]] = {}
        """By the parent that they name, whether it exists or not."""
        self._capacity: dict[str, int] = {}
        for spec in (QuotaSpec(DEFAULT, max=options.default_max), QuotaSpec(SYSTEM)):
            self.groups[spec.name] = QuotaInfo(spec, options)
            self.groups[spec.name].stand_apart(self._root(""))

    def spec(self, name: str) -> QuotaSpec | None:
        group = self.groups.get(name)
        return group.spec if group else None

    def children(self, name: str) -> Iterable[QuotaInfo]:
        return self._children.get(name, {}).values()

    def descendants(self, name: str) -> list[QuotaInfo]:
        """Parents before their children."""
        found = [child for child in self.children(name) if child.name != name]
        for group in found:
            found.extend(child for child in self.children(group.name) if child.name != name)
        return found

    def put(self, spec: QuotaSpec, spec_error: str = "") -> list[QuotaInfo]:
        """Add or replace a group. Returns it and the descendants that were placed anew."""
        group = self.groups.get(spec.name)
        reshaped = group is None or reshapes(group.spec, spec) or group.spec_error != spec_error
        if group is None:
            group = self.groups[spec.name] = QuotaInfo(spec, self.options)
        moved = [group, *self.descendants(spec.name)] if reshaped else [group]
        for each in reversed(moved):
            each.leave()
        self._forget_parent(group)
        group.spec, group.spec_error = spec, spec_error
        self._children.setdefault(spec.parent, {})[spec.name] = group
        for each in moved:
            self._place(each)
        self.non_lending.pop(spec.name, None)
        if self.options.guarantee_usage or not spec.allow_lent_resource or spec.lending_limit:
            self.non_lending[spec.name] = group
        self.with_min_runtime.discard(spec.name)
        if spec.min_runtime:
            self.with_min_runtime.add(spec.name)
        self._note_tree_top(spec.name, None if spec_error else spec)
        return moved

    def remove(self, name: str) -> list[QuotaInfo]:
        """Drop a group that has no pods left. Returns the descendants, which now stand apart."""
        orphans = self.descendants(name)
        group = self.groups.pop(name)
        self.non_lending.pop(name, None)
        self.with_min_runtime.discard(name)
        for each in (*reversed(orphans), group):
            each.leave()
        self._forget_parent(group)
        for each in orphans:
            self._place(each)
        self._note_tree_top(name, None)
        return orphans

    def set_flavors(self, flavors: Flavors) -> list[QuotaInfo]:
        """Returns the groups that were placed anew."""
        self.flavors, moved = flavors, [group for group in self.descendants(ROOT) if group.shares]
        for each in reversed(moved):
            each.leave()
        for each in moved:
            self._place(each)
        return moved

    def set_capacity(self, total: Mapping[str, int], only: Collection[str] | None = None) -> None:
        """Give each named tree what its top group states, and the default tree the rest.

        With `only`, the capacity of every other resource stays as it is.
        """
        for resource in list(self._capacity) if only is None else only:
            if resource not in total:
                self._capacity.pop(resource, None)
        self._capacity.update(total)
        rest = Counter(total)
        capacities: dict[str, Mapping[str, int]] = {"": rest}
        for spec in sorted(self.tree_tops.values(), key=lambda spec: (spec.created, spec.name)):
            if spec.tree not in capacities and spec.tree_capacity is not None:
                stated = self.flavors.with_plain_totals(spec.tree_capacity).amounts
                unstated = {name: amount for each, amount in stated.items() for name in self.flavors.of(each)}
                capacities[spec.tree] = {**unstated, **stated}
                if not spec.tree_is_extra:
                    rest.subtract(stated)
        for tree, root in list(self.roots.items()):
            if root.children:
                root.set_capacity(capacities.get(tree, {}), only)
            else:
                del self.roots[tree]

    def __iter__(self) -> Iterator[QuotaInfo]:
        return iter(self.groups.values())

    def _root(self, tree: str) -> QuotaInfo:
        if tree not in self.roots:
            self.roots[tree] = QuotaInfo(QuotaSpec(ROOT, is_parent=True, tree=tree), self.options)
        return self.roots[tree]

    def _place(self, group: QuotaInfo) -> None:
        chain, problem = ancestry(group.spec, self.spec)
        for spec in reversed(chain):
            if spec_error := self.groups[spec.name].spec_error:
                problem = spec_error if spec is group.spec else f"ancestor {spec.name} is invalid"
        if problem:
            group.stand_apart(self._root(group.spec.tree), problem)
        else:
            parent = self.groups[chain[1].name] if chain[1:] else self._root(group.spec.tree)
            group.join_sharing(parent, self.flavors)

    def _forget_parent(self, group: QuotaInfo) -> None:
        siblings = self._children.get(group.spec.parent, {})
        if siblings.pop(group.name, None) and not siblings:
            del self._children[group.spec.parent]

    def _note_tree_top(self, name: str, spec: QuotaSpec | None) -> None:
        was_top = self.tree_tops.pop(name, None)
        if spec and spec.tree and spec.parent == ROOT and spec.tree_capacity is not None:
            self.tree_tops[name] = spec
        if was_top or name in self.tree_tops:
            self.set_capacity(self._capacity)
