"""What a pod asks of a node that a prediction passes over, and that probably keeps the pod from starting."""

from __future__ import annotations

from collections.abc import Iterator

from quota.elastic.model.pod import QuotaPod
from quota.elastic.state.quota_state import QuotaState
from quota.objects.pod import PodSpec


def unknown_needs(state: QuotaState, pod: QuotaPod, spec: PodSpec) -> Iterator[str]:
    """A resource that only a quota counts is taken to be one that the scheduler ignores, and not a slip."""
    nodes = state.nodes
    if not nodes.nodes or pod.node_name:
        return
    counted = state.groups[state.membership.of(pod)[0]].max
    for resource in pod.requests.without_zeros():
        if not (nodes.capacity.is_checked(resource) or resource in counted):
            yield f"its pods ask for {resource}, which no node lists and their group does not count"
    accepting = nodes.accepting(pod)
    for each in spec.topology_spread_constraints if accepting else ():
        if each.when_unsatisfiable == "DoNotSchedule" and not accepting & nodes.having(each.topology_key):
            yield f"its pods must be spread by the label {each.topology_key}, which no node that accepts them has"
