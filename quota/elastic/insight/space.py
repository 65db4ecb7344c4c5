"""Whether there is a place for a pod, which quota does not ask."""

from __future__ import annotations

from quota.elastic.books import Books
from quota.elastic.insight.findings import Standing
from quota.elastic.pod import QuotaPod
from quota.elastic.room import NodeRoom
from quota.steps import Steps, in_slices


def look_at_nodes(books: Books, pod: QuotaPod) -> Steps[Standing]:
    room, standing = NodeRoom(books), Standing.NO_NODE_ACCEPTS
    kept = set(books.nominations.nodes_kept_from(pod))
    for nodes in in_slices(list(books.nodes.nodes.values()), 32):
        for node in nodes:
            has_room = not room.lack(node.name, pod) and node.name not in kept
            if (has_room or standing is Standing.NO_NODE_ACCEPTS) and node.accepts(pod):
                if has_room:
                    return Standing.FITS
                standing = Standing.NO_ROOM
        yield
    return standing
