"""What the nodes add up to, and which resources they are a limit for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from quota.elastic.model.charge import Amounts, add_amounts
from quota.elastic.model.flavor import flavored
from quota.elastic.model.node import NodeInfo

_ALWAYS_CHECKED = frozenset(("cpu", "memory", "ephemeral-storage", "pods"))
_NOTHING: Amounts = {}
_KEPT_UNWANTED = 64
"""Required resources that no waiting pod asks for. The latest are kept, since their pods often come back."""


class Capacity:
    """Capacity and use go together: a pod adds to the capacity whatever its node does not offer for it.

    Say a node runs pods with 4 GPUs, and its device plugin restarts and reports none. If the capacity fell by 4, those
    pods would seem to use the GPUs of another node, and that one would stand idle.
    """

    def __init__(self, follows_use: bool) -> None:
        """Without `follows_use`, only the pods of a known node that is out of service add to it."""
        self._follows_use = follows_use
        self.total: dict[str, int] = {}
        self.by_flavor: dict[str, int] = {}
        """The part of `total` that is on each flavor's nodes, by `RESOURCE@FLAVOR`."""
        self._flavor_of: dict[str, str] = {}
        """By node: the flavor that `_beyond` is counted for."""
        self.revision = 0
        """Goes up when `total` changes."""
        self._beyond: dict[str, dict[str, int]] = {}
        """By node: what its pods add."""
        self._listed = Counter[str]()
        self._required: dict[str, None] = {}
        """The oldest first."""
        self._wanted: dict[str, int] = {}
        self.checked = _ALWAYS_CHECKED
        """The resources that a node must have for a pod. The scheduler may ignore others."""

    def count_node(self, node: NodeInfo, sign: int) -> None:
        if node.in_service:
            add_amounts(self.total, node.allocatable.amounts, sign)
            self._add_to_flavor(node.flavor, node.allocatable.amounts, sign)
            self.revision += 1
        add_amounts(self._listed, dict.fromkeys(node.allocatable.amounts, 1), sign)
        self._update_checked()

    def follow_use(
        self, name: str, node: NodeInfo | None, free: Amounts, resources: Iterable[str] | None = None
    ) -> bool:
        """Call it when what is free on a node has changed, be it known or not. Returns whether the total did.

        With `resources`, only those have changed. A node's pods may name any number of others.
        """
        old, is_out = self._beyond.get(name, _NOTHING), node is not None and not node.in_service
        offered = node.allocatable.amounts if node and is_out else _NOTHING
        changes, flavor = {}, node.flavor if node else ""
        if old and self._flavor_of[name] != flavor:
            self._add_to_flavor(self._flavor_of[name], old, -1)
            self._add_to_flavor(flavor, old, 1)
            self._flavor_of[name] = flavor
        for resource in {*old, *free, *offered} if resources is None else resources:
            beyond = offered.get(resource, 0) - free.get(resource, 0)
            if not is_out and (beyond < 0 or not self._follows_use):
                beyond = 0
            if (beyond or old) and resource != "pods" and (change := beyond - old.get(resource, 0)):
                changes[resource] = change
        if not changes:
            return False
        add_amounts(self._beyond.setdefault(name, {}), changes)
        self._flavor_of[name] = flavor
        if not self._beyond[name]:
            del self._beyond[name], self._flavor_of[name]
        self._add_to_flavor(flavor, changes, 1)
        add_amounts(self.total, changes)
        self.revision += 1
        return True

    def leaving_with(self, node: str, amounts: Amounts) -> Amounts:
        """By how much the total falls when a pod that asks for so much leaves the node."""
        beyond = self._beyond.get(node, _NOTHING)
        lost = {name: min(amount, beyond[name]) for name, amount in amounts.items() if name in beyond}
        if flavor := self._flavor_of.get(node):
            lost |= {flavored(name, flavor): amount for name, amount in lost.items()}
        return lost

    def is_listed(self, resource: str) -> bool:
        return resource in self._listed

    def is_checked(self, resource: str) -> bool:
        return resource in self.checked or resource.startswith("hugepages-")

    def is_known(self, resource: str) -> bool:
        """False where nothing shows yet whether the scheduler checks it. A bound pod adds it to `total`."""
        return self.is_checked(resource) or bool(self.total.get(resource))

    def checked_part(self, amounts: Amounts) -> Amounts:
        if amounts.keys() <= self.checked:
            return amounts
        return {resource: amount for resource, amount in amounts.items() if self.is_checked(resource)}

    def require(self, resources: Iterable[str], is_required: bool) -> bool:
        """The scheduler has shown that it checks these, or does not. Returns whether that changes anything."""
        before, required = self.checked, self._required
        if not (is_required or required):
            return False
        dropped = set() if is_required else required.keys() & resources
        if len(required) > len(self._wanted) + 2 * _KEPT_UNWANTED:
            dropped.update([each for each in required if each not in self._wanted][:-_KEPT_UNWANTED])
        for each in dropped:
            del required[each]
        added = [each for each in resources if each not in before or each in dropped] if is_required else []
        if not (added or dropped):
            return False
        required |= dict.fromkeys(added)
        self._update_checked()
        return self.checked != before

    def count_waiting(self, resources: Iterable[str], sign: int) -> None:
        """Some waiting pods ask for these resources or, with -1, no longer do."""
        add_amounts(self._wanted, dict.fromkeys(resources, sign))

    def _add_to_flavor(self, flavor: str, amounts: Amounts, sign: int) -> None:
        if flavor:
            add_amounts(self.by_flavor, {flavored(name, flavor): n for name, n in amounts.items()}, sign)

    def _update_checked(self) -> None:
        self.checked = _ALWAYS_CHECKED.union(self._listed, self._required)
