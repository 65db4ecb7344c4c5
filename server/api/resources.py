"""The answers as Kubernetes objects, for `kubectl get`. They are made for each call, and stored nowhere."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from google.protobuf.message import Message

from server.cli.output import as_data
from server.rpc.generated.insight_pb2 import ExplainRequest
from server.rpc.generated.quota_pb2 import ListQueuesRequest, ListQueuesResponse
from server.rpc.insight import MAX_LIMIT
from server.rpc.queue_cells import WORKLOAD_COLUMNS, amounts, workload_cells, workload_name
from server.service.slices import sliced

Call = Callable[[str, Message], Awaitable[Any]]


class Item(NamedTuple):
    namespace: str
    name: str
    status: dict[str, Any]
    rows: Sequence[Sequence[str]]
    """Its cells after the name. Most have one row."""


@dataclass
class Items:
    found: list[Item] = field(default_factory=list)
    left_out: int = 0


class Resource(NamedTuple):
    kind: str
    verbs: tuple[str, ...]
    columns: tuple[str, ...]
    read: Callable[[Call, str, str], Awaitable[Items]]
    """Takes a namespace and a name, of which either may be empty. It may return more than that one."""


async def _queues(call: Call, namespace: str, _name: str) -> Items:
    reply: ListQueuesResponse = await call("ListQueues", ListQueuesRequest(limit=1))
    items = Items()
    async for queue in sliced(reply.queues):
        group = queue.quota
        del queue.workloads[:]
        status = as_data(queue)
        del status["workloads"]
        figures = map(amounts, (group.effective_min, group.runtime, group.used))
        items.found.append(Item(namespace, group.name, status, [[*figures, str(queue.workloads_total)]]))
    return items


async def _workloads(call: Call, _namespace: str, _name: str) -> Items:
    reply: ListQueuesResponse = await call("ListQueues", ListQueuesRequest(limit=MAX_LIMIT))
    items = Items(left_out=sum(each.workloads_total - len(each.workloads) for each in reply.queues))
    async for group, each in sliced((it.quota.name, each) for it in reply.queues for each in it.workloads):
        status = as_data(each) | {"quota": group}
        items.found.append(Item(*workload_name(each, "."), status, [[group, *workload_cells(each)]]))
    return items


async def _explanation(call: Call, namespace: str, name: str) -> Items:
    kind, dot, rest = name.partition(".")
    reply = await call("Explain", ExplainRequest(kind=kind, name=rest) if dot else ExplainRequest(name=name))
    return Items([Item(namespace, name, as_data(reply), [[line] for line in (reply.headline, *reply.lines)])])


# The obvious names, `queues` and `workloads`, would take `kubectl get` away from Kueue and Volcano.
RESOURCES = {
    "quotaqueues": Resource("QuotaQueue", ("get", "list"), ("Min", "Runtime", "Used", "Waiting"), _queues),
    "waitingworkloads": Resource(
        "WaitingWorkload", ("get", "list"), ("Group", *WORKLOAD_COLUMNS), _workloads
    ),
    "explanations": Resource("Explanation", ("get",), ("Explanation",), _explanation),
}
