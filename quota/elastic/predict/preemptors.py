"""The pods for which kube-scheduler may preempt. Predictions leave preemption out, and warn of these instead."""

from __future__ import annotations

from quota.elastic.model.pod import QuotaPod
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, sort_in_steps


def possible_preemptors(state: QuotaState, without_room: list[QuotaPod]) -> Steps[set[str]]:
    """Of some pods that fit their quota: the UIDs of those that outrank a pod on a node which accepts them."""
    pods = [pod for pod in without_room if pod.may_preempt]
    lowest: list[tuple[int, str]] = []
    for node in list(state.nodes.nodes) if pods else ():
        if priorities := [each.pod.priority for each in state.nodes.pods_on(node)]:
            lowest.append((min(priorities), node))
        yield
    # From the lowest priority up, so that the nodes which have a pod of a lower one only grow.
    lowest.sort(reverse=True)
    outranked: NodeSet = 0
    found = set()
    for pod in (yield from sort_in_steps(pods, lambda each: each.priority)):
        while lowest and lowest[-1][0] < pod.priority:
            outranked |= state.nodes.only(lowest.pop()[1])
        if outranked & state.nodes.accepting(pod):
            found.add(pod.uid)
        yield
    return found
