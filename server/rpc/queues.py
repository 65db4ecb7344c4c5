"""Groups' queues as protobuf messages."""

from __future__ import annotations

from quota.resources import ResourceList
from quota.steps import Steps
from server.rpc.convert import write_decision, write_summary
from server.rpc.generated.insight_pb2 import ExplainResponse
from server.rpc.generated.quota_pb2 import ListQueuesResponse
from server.rpc.insight_replies import as_enforced
from server.service.queues import groups_of, queue_of
from server.service.state import State
from server.service.waiting_counts import count_by_group


def read_queues(state: State, namespace: str, limit: int) -> Steps[ListQueuesResponse]:
    view, response = state.engine.view, ListQueuesResponse()
    if namespace:
        groups = yield from groups_of(state, namespace)
    else:
        groups = sorted((yield from count_by_group(list(view.pending.values()))))
    for group in groups:
        waiting = yield from queue_of(state, group, limit, namespace)
        if group not in view.groups:
            continue
        limit -= len(waiting.rows)
        summary = write_summary(state.engine.get_quota(group))
        queue = response.queues.add(quota=summary, length=waiting.length, workloads_total=waiting.total)
        for row in waiting.rows:
            start, now = row.start, row.found.now
            workload = queue.workloads.add(
                kind=row.owner.kind,
                name=row.owner.key,
                position=row.position,
                pods=row.pods,
                requests=ResourceList.from_amounts(row.requests).to_strings(),
                pod=row.pod.key,
                standing=ExplainResponse.Standing.Value(f"STANDING_{row.found.status.name}"),
                blocker=row.blocker,
                expected_start_seconds=None if start.at is None else max(0.0, start.at - now),
                expected_start=start.brief(now),
            )
            write_decision(as_enforced(row.found.decision, state.settings.shadow), workload.decision)
            yield
    return response
