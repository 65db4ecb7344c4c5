"""The state of the engine, whole: what the manager edits, and what planners and reports read."""

from __future__ import annotations

from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.spec import QuotaSpec
from quota.elastic.nodes.table import NodeInfo, NodeTable
from quota.elastic.sharing.limits import check_quota, check_reservations
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.membership import Membership, own_namespace
from quota.elastic.state.pods import PodCache
from quota.elastic.state.reservations import Nominations
from quota.resources import ResourceList


class QuotaState:
    """Specs, capacity and pods are the truth; every total follows from them, whatever their order.

    Nothing here validates: a cluster's objects exist whether they are valid or not.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.tree = QuotaTree(options)
        self.groups = self.tree.groups
        self.membership = Membership(self.tree, options)
        self.nodes = NodeTable()
        self.pods = PodCache(self.tree, self.membership, self.nodes, options, self._follow_nodes)
        self.nominations = Nominations(self.tree, self.nodes, self.pods)
        self.stated_capacity: ResourceList | None = None
        """None while the capacity follows the nodes."""
        self.version = 0
        """Goes up with every change, so that a reader can tell when to look again."""
        self.spec_version = 0
        self.backfill_plan: frozenset[str] | None = None
        """The pods that may backfill, where a background task plans that. None plans on each call."""

    def put_quota(self, spec: QuotaSpec, spec_error: str = "") -> None:
        """Add or replace a group. With a `spec_error` it stands apart, and its pods wait for that reason."""
        old = self.tree.spec(spec.name)
        moved = self.tree.put(spec, spec_error)
        self._regroup(moved, self.membership.update(old, spec, bool(spec_error)))
        if (
            self.options.in_cluster
            and old
            and (old.max != spec.max or len(moved) > 1 or old.parent != spec.parent)
        ):
            for group in moved:
                self.pods.recount_demand(group.pods.values())
        self.nominations.follow_groups({group.name for group in moved})

    def remove_quota(self, name: str) -> None:
        group = self.groups[name]
        homeless = self.pods.take_out(group)
        namespaces = self.membership.update(group.spec, None)
        orphans = self.tree.remove(name)
        self._regroup([group, *orphans], namespaces)
        for info in homeless:
            self.pods.add(info)
        self.nominations.follow_groups({name, *(orphan.name for orphan in orphans)})

    def set_capacity(self, total: ResourceList) -> None:
        self.stated_capacity = total
        self.tree.set_capacity(total.amounts)
        self.version += 1

    def put_node(self, name: str, node: NodeInfo | None) -> None:
        """Add, replace or, with None, drop a node."""
        if self.nodes.nodes.get(name) == node:
            return
        grew, shrank = self.nodes.put(name, node)
        if grew:
            self.pods.recount_oversized()
        if shrank and self.options.in_cluster:
            self.pods.recount_demand(self.pods.pending.values())
        self._follow_nodes()
        self.version += 1

    def decide(self, info: PodInfo, extra: UsageDelta | None = None, exact: bool = False) -> Decision:
        """Whether a pod that is not assigned fits in its share, if `extra` were used too.

        A pod that is no demand, or is not on the books at all, is judged as if it were.
        """
        group, pod = self.groups[info.group], info.pod
        if info.membership_refusal:
            return Decision(
                False, info.membership_refusal, pod.quota or group.name, detail=group.placement_error
            )
        if info.is_demand:
            return self._judge(group, pod, extra, exact)
        accounts = group.accounts
        charges = [
            (account, amount)
            for resource, amount in pod.requests.amounts.items()
            if (account := accounts.get(resource)) and not account.is_underserved()
        ]
        for account, amount in charges:
            account.add_demand(amount)
        decision = self._judge(group, pod, extra, exact)
        for account, amount in charges:
            account.add_demand(-amount)
        return decision

    def is_waiting(self, info: PodInfo) -> bool:
        """Whether the pod is still on the books, pending and demand."""
        return info.is_demand and self.pods.pending.get(info.pod.uid) is info

    def takes_capacity_along(self, pod: QuotaPod) -> bool:
        """Whether the capacity shrinks when this bound pod leaves, because its node is out of service."""
        node = self.nodes.nodes.get(pod.node_name)
        return node is not None and not node.in_service and self.stated_capacity is None

    def _judge(self, group: QuotaInfo, pod: QuotaPod, extra: UsageDelta | None, exact: bool) -> Decision:
        decision = check_quota(group, pod, self.options, extra, exact)
        if self.nominations.by_uid and decision.reason is Reason.FITS:
            return check_reservations(group, pod, self.options, self.nominations, extra)
        return decision

    def _regroup(self, groups: list[QuotaInfo], namespaces: set[str]) -> None:
        for group in groups:
            namespaces.update(group.spec.namespaces, own_namespace(group.spec))
        self.pods.regroup((group.name for group in groups), namespaces)
        self.spec_version += 1
        self.version += 1

    def _follow_nodes(self) -> None:
        if self.stated_capacity is None:
            self.tree.set_capacity(self.nodes.capacity)
