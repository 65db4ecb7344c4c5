"""The room on nodes, as a planner sees it: what is free, less what it has planned."""

from __future__ import annotations

from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.nodes.table import footprint
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices


class NodeRoom:
    """For one round of planning: a node that was found full is passed over until it is reopened."""

    def __init__(self, books: QuotaState) -> None:
        self._table, self._nominations = books.nodes, books.nominations
        self.known = bool(books.nodes.nodes) or books.options.in_cluster
        """Without nodes there is one pool, and any room in it will do."""
        self._taken: dict[str, dict[str, int]] = {}
        self._roomy: dict[tuple[str, int], list[str]] = {}
        """By resource and a power of two: the nodes that may have that much free."""
        self._searches: dict[object, tuple[list[str], int]] = {}
        """For each shape of pod: the nodes to try, and how many of them are of no use."""

    def add(self, node: str, pod: QuotaPod, sign: int = 1) -> None:
        """Count the pod as on the node, or with -1 as gone from it."""
        taken = self._taken.setdefault(node, {})
        for resource, amount in footprint(pod).items():
            taken[resource] = taken.get(resource, 0) + sign * amount
        if sign < 0:
            self.reopen(node)

    def add_nominees(self) -> Steps[None]:
        """Count each nominee as on the node that is kept for it."""
        for nominations in in_slices(list(self._nominations.by_uid.values()), 256):
            for nomination in nominations:
                self.add(nomination.node, nomination.info.pod)
            yield

    def reopen(self, node: str) -> None:
        """Try the node again, as it may have more room now."""
        for nodes in self._roomy.values():
            nodes.append(node)

    def lack(self, node: str, pod: QuotaPod) -> dict[str, int]:
        """How much more of each resource the node must have free to take the pod."""
        free, taken = self._table.free(node), self._taken.get(node, {})
        return {
            resource: short
            for resource, amount in footprint(pod).items()
            if amount and (short := amount - free.get(resource, 0) + taken.get(resource, 0)) > 0
        }

    def find(self, pod: QuotaPod) -> Steps[str | None]:
        """A node with room for the pod; the empty name where nodes are not known."""
        if not self.known:
            return ""
        shape = (pod.placement, pod.requests)
        nodes, tried = self._searches.get(shape) or ((yield from self._shortlist(pod)), 0)
        while tried < len(nodes):
            node = self._table.nodes.get(nodes[tried])
            if node and not self.lack(node.name, pod) and node.accepts(pod):
                break
            tried += 1
            if not tried % 64:
                yield
        self._searches[shape] = nodes, tried
        return nodes[tried] if tried < len(nodes) else None

    def take(self, pod: QuotaPod) -> Steps[bool]:
        """Count the pod as on some node with room for it, if there is one."""
        node = yield from self.find(pod)
        if node:
            self.add(node, pod)
        return node is not None

    def _shortlist(self, pod: QuotaPod) -> Steps[list[str]]:
        """The nodes that have enough of whichever resource the fewest do."""
        keys = [(name, 1 << amount.bit_length() - 1) for name, amount in footprint(pod).items() if amount]
        for resource, least in keys:
            if (resource, least) not in self._roomy:
                roomy: list[str] = []
                for names in in_slices(sorted(self._table.nodes), 64):
                    roomy += [name for name in names if self._free(name, resource) >= least]
                    yield
                self._roomy[resource, least] = roomy
        return min((self._roomy[key] for key in keys), key=len)

    def _free(self, node: str, resource: str) -> int:
        return self._table.free(node).get(resource, 0) - self._taken.get(node, {}).get(resource, 0)


def pool_lacks(books: QuotaState, info: PodInfo) -> list[str]:
    """The resources of which less is free, over all nodes, than the pod asks for, sorted."""
    return [
        account.resource
        for account, amount in books.groups[info.group].charges(info.pod)
        if 0 < account.root.capacity < account.root.used + amount
    ]
