"""Which pods count in their group's request. One that cannot start must not take a share from those that can."""

from __future__ import annotations

from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, PodState, is_to_be_placed
from quota.elastic.sharing.limits import larger_than_max
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.flavor_options import FlavorOptions
from quota.elastic.state.gangs import Gangs
from quota.elastic.state.placeable import Placeable
from quota.elastic.state.unseen_nodes import UnseenNodes

_PENDING = PodState.PENDING


class Demand:
    def __init__(
        self,
        options: Options,
        gangs: Gangs,
        flavor_options: FlavorOptions,
        unseen_nodes: UnseenNodes,
        placeable: Placeable | None,
    ) -> None:
        self._options, self._gangs, self._flavor_options = options, gangs, flavor_options
        self._unseen_nodes, self._placeable = unseen_nodes, placeable

    def settle(self, info: PodInfo, group: QuotaInfo) -> None:
        """Set `is_demand`, and have the group's request follow."""
        pod = info.pod
        if self._unseen_nodes.in_gate_mode and info.state is _PENDING:
            info.has_unknown_node = self._unseen_nodes.may_take(pod, info.flavors)
        is_demand = info.state is not _PENDING or (
            info.membership_refusal is None
            and is_to_be_placed(pod)
            and (info.tries.backoff is None or info.tries.backoff.until is None)
            and not (self._options.in_cluster and self._can_never_start(info, group))
        )
        if pod.gang and info.state is _PENDING:
            is_demand = self._gangs.is_demand(info, is_demand)
        if is_demand != info.is_demand:
            info.is_demand = is_demand
            group.add_demand(info.charge, 1 if is_demand else -1)

    def _can_never_start(self, info: PodInfo, group: QuotaInfo) -> bool:
        has_node = info.has_unknown_node or (self._placeable is not None and self._placeable.has_node(info))
        if not (has_node and info.charge.is_open and group.has_flavors):
            return not has_node or larger_than_max(group, info.charge, self._options)
        flavors, requests = self._flavor_options.flavors, info.pod.requests
        charges = (flavors.charged(info.charge, requests, (each,)) for each in info.flavors)
        return all(larger_than_max(group, each, self._options) for each in charges)
