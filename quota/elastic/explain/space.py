"""Whether there is a place for a pod, which quota does not ask."""

from __future__ import annotations

from quota.elastic.explain.findings import PodStatus
from quota.elastic.model.pod import QuotaPod
from quota.elastic.nodes.room import NodeRoom
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices


def look_at_nodes(books: QuotaState, pod: QuotaPod) -> Steps[PodStatus]:
    room, standing = NodeRoom(books), PodStatus.NO_NODE_ACCEPTS
    kept = set(books.nominations.nodes_kept_from(pod))
    for nodes in in_slices(list(books.nodes.nodes.values()), 32):
        for node in nodes:
            has_room = not room.lack(node.name, pod) and node.name not in kept
            if (has_room or standing is PodStatus.NO_NODE_ACCEPTS) and node.accepts(pod):
                if has_room:
                    return PodStatus.FITS
                standing = PodStatus.NO_ROOM
        yield
    return standing
