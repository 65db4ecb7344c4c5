"""The answers as Kubernetes objects, for `kubectl get`. They are made for each call, and stored nowhere."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from quota.elastic.engine import findings
from server.api.calls import CallFailedError, Calls, Scope
from server.rpc.generated.insight_pb2 import ExplainRequest
from server.rpc.generated.quota_pb2 import ListQueuesResponse
from server.rpc.groups import write_summary
from server.rpc.insight import MAX_LIMIT
from server.rpc.plain_data import as_data
from server.rpc.queue_cells import WORKLOAD_COLUMNS, amounts, workload_cells, workload_name
from server.rpc.queues import read_queues
from server.service.queues import groups_with_queues, workload_counts
from server.service.slices import run_sliced, sliced


class Item(NamedTuple):
    namespace: str
    name: str
    status: dict[str, Any]
    rows: list[list[str]]
    """Its cells after the name. Most have one row."""


@dataclass
class Items:
    found: list[Item] = field(default_factory=list)
    left_out: int = 0


class Resource(NamedTuple):
    kind: str
    verbs: tuple[str, ...]
    columns: tuple[str, ...]
    read: Callable[[Calls, Scope, str], Awaitable[Items]]
    """Takes a name, or an empty one for all."""
    needs_starts: bool = True


async def _queues(calls: Calls, scope: Scope, name: str) -> Items:
    """For the whole cluster, there is one object for each namespace and each group in which its pods wait."""
    state, items = calls.state, Items()
    groups = await run_sliced(groups_with_queues(state, scope.namespace))
    async for group in sliced([each for each in groups if name in ("", each)]):
        counts, length = await run_sliced(workload_counts(state, group, scope.namespace))
        if group not in state.engine.view.groups:
            continue
        namespaces = [scope.namespace] if scope.namespace else sorted(counts)
        room = MAX_LIMIT - len(items.found)
        items.left_out += len(namespaces[room:])
        quota = write_summary(state.engine.get_quota(group))
        figures = [amounts(each) for each in (quota.effective_min, quota.runtime, quota.used)]
        async for namespace in sliced(namespaces[:room]):
            status = as_data(
                ListQueuesResponse.Queue(quota=quota, length=length, workloads_total=counts[namespace])
            )
            del status["workloads"]
            items.found.append(Item(namespace, group, status, [[*figures, str(counts[namespace])]]))
    return items


async def _workloads(calls: Calls, scope: Scope, name: str) -> Items:
    """A workload that has pods in several groups is one object, with a row for each."""

    def is_wanted(owner: findings.Owner) -> bool:
        return not name or workload_name(owner.kind, owner.key, ".")[1] == name

    reply = await run_sliced(
        read_queues(calls.state, scope.namespace, MAX_LIMIT, scope.for_tenant, is_wanted)
    )
    found: dict[tuple[str, str], Item] = {}
    async for group, each in sliced((it.quota.name, each) for it in reply.queues for each in it.workloads):
        key, status = workload_name(each.kind, each.name, "."), as_data(each) | {"quota": group}
        if key in found:
            found[key].status.setdefault("in_other_groups", []).append(status)
        found.setdefault(key, Item(*key, status, [])).rows.append([group, *workload_cells(each)])
    return Items(
        list(found.values()), sum(each.workloads_total - len(each.workloads) for each in reply.queues)
    )


async def _explanation(calls: Calls, scope: Scope, name: str) -> Items:
    kind, dot, rest = name.partition(".")
    request = ExplainRequest(kind=kind, name=rest) if dot else ExplainRequest(name=name)
    try:
        reply = await calls.make("Explain", request, scope)
    except CallFailedError as error:
        # An object's name cannot have a slash.
        raise CallFailedError(error.code, re.sub(r"(did you mean \w+)/", r"\1.", str(error))) from None
    rows = [[line] for line in (reply.headline, *reply.lines)]
    return Items([Item(scope.namespace, name, as_data(reply), rows)])


# The obvious names, `queues` and `workloads`, would take `kubectl get` away from Kueue and Volcano.
RESOURCES = {
    "quotaqueues": Resource(
        "QuotaQueue", ("get", "list"), ("Min", "Runtime", "Used", "Waiting"), _queues, needs_starts=False
    ),
    "waitingworkloads": Resource(
        "WaitingWorkload", ("get", "list"), ("Group", *WORKLOAD_COLUMNS), _workloads
    ),
    "explanations": Resource("Explanation", ("get",), ("Explanation",), _explanation),
}
