"""Groups' queues as protobuf messages."""

from __future__ import annotations

from quota.resources import ResourceList
from quota.steps import Steps
from server.rpc.convert import write_decision
from server.rpc.generated.insight_pb2 import ExplainResponse
from server.rpc.generated.quota_pb2 import ListQueuesResponse
from server.rpc.groups import write_summary
from server.rpc.insight_replies import as_enforced
from server.service.queues import IsWanted, groups_with_queues, queue_of
from server.service.state import State


def read_queues(
    state: State, namespace: str, limit: int, for_tenant: bool, is_wanted: IsWanted | None = None
) -> Steps[ListQueuesResponse]:
    view, response = state.engine.view, ListQueuesResponse()
    for group in (yield from groups_with_queues(state, namespace)):
        waiting = yield from queue_of(state, group, limit, namespace, for_tenant, is_wanted)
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
                headline=row.headline,
                expected_start_seconds=None if start.at is None else max(0.0, start.at - now),
                expected_start_text=row.start_text,
            )
            write_decision(as_enforced(row.found.decision, state.settings.shadow), workload.decision)
            yield
    return response
