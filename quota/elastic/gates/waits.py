"""Why a gated pod waits, in one line that changes only when the cause does."""

from __future__ import annotations

from typing import NamedTuple

from quota.elastic.model.decision import Decision
from quota.elastic.model.pod import PodInfo
from quota.elastic.queue.filter import Filter
from quota.elastic.state.quota_state import QuotaState


class Wait(NamedTuple):
    decision: Decision
    """It is yes where the pod lacks only a node."""
    message: str


def why_gated(state: QuotaState, filter_: Filter, info: PodInfo) -> Wait | None:
    """None for a pod that is about to be released."""
    verdict = filter_.decide(info)
    decision, own = verdict.decision, state.reservations.by_uid.get(info.pod.uid)
    if own and own.is_ready:
        return None
    if own and own.kind.is_nomination:
        return Wait(decision, "the pods that are evicted to make room for it have yet to end")
    has_no_node = not (info.has_unknown_node or state.nodes.accepting(info.pod))
    if not decision.fits and not (has_no_node and decision.shortfalls):
        return Wait(decision, decision.message)
    if info.tries.backoff and info.tries.backoff.until is not None:
        return Wait(decision, "its last release failed, or that of a pod like it, and it backs off")
    if has_no_node:
        return Wait(decision, "no node accepts this pod; `fairweir explain` says why")
    if not info.is_demand:
        return Wait(decision, "pod affinity, or pods that are never evicted, keep this pod off every node")
    if verdict.node is None and info.flavors[1:]:
        return Wait(
            decision, f"no node has room for this pod on a flavor that quota group {info.group} has quota of"
        )
    if verdict.node is None:
        return Wait(decision, f"quota group {info.group} has quota for this pod, but no node has room for it")
    return None
