"""`fairweir queue`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from server.cli import flags
from server.cli.connection import TIMEOUT, Context, Kubeconfig, Server, TlsDir, connect
from server.cli.output import print_json
from server.cli.terminal import borderless_table, print_unpadded
from server.cli.tree_table import share_table
from server.files.errors import one_line
from server.rpc.generated.quota_pb2 import ListQueuesRequest, ListQueuesResponse
from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
from server.rpc.plain_data import as_data
from server.rpc.queue_cells import WORKLOAD_COLUMNS, workload_cells, workload_name
from server.service.balance import SHOWN_AS


def queue(
    invocation: typer.Context,
    namespace: Annotated[
        str,
        flags.flag(
            "--namespace -n",
            "List this namespace's workloads. The default is the context's, or all if no kubeconfig is used.",
            metavar="NAME",
        ),
    ] = "",
    all_namespaces: Annotated[
        bool, flags.flag("--all-namespaces -A", "List the workloads of every namespace.")
    ] = False,
    limit: Annotated[
        int, flags.flag("--limit", "The most workloads to list.", min=1, max=1000, metavar="N")
    ] = 100,
    server: Server = None,
    tls_dir: TlsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """List the workloads that wait, under the quota of their group.

    Each row has a workload's place in the queue, what it needs, when it is expected to start, and why it waits.
    """

    with connect(invocation, server, tls_dir, kubeconfig, context) as (channel, current):
        namespace = "" if all_namespaces else one_line(namespace) or current
        request = ListQueuesRequest(namespace=namespace, limit=limit)
        reply = QuotaServiceStub(channel).ListQueues(request, timeout=TIMEOUT)
    if output is flags.Format.JSON:
        print_json(as_data(reply))
    else:
        parts = [part for each in reply.queues for part in ("", *_queue(each, namespace))]
        print_unpadded(Group(*parts[1:]) if parts else "Nothing waits.")


def _queue(queue: ListQueuesResponse.Queue, namespace: str) -> Iterator[RenderableType]:
    if (share := share_table(queue.quota)).row_count:
        yield share
    else:
        yield Text(f"Group {SHOWN_AS[queue.quota.name]} has no limits, and uses nothing.")
    yield ""
    if queue.workloads:
        yield _workloads(queue, with_namespaces=not namespace)
    if more := queue.workloads_total - len(queue.workloads):
        yield f"Not listed: {more:,} more. Raise --limit to see them."
    elif not queue.workloads:
        yield Text(f"Nothing of namespace {namespace} waits." if namespace else "Nothing waits.")
    if queue.length:
        yield f"The group's queue is {queue.length:,} long. A gang takes one place, and so does each other pod."


def _workloads(queue: ListQueuesResponse.Queue, with_namespaces: bool) -> Table:
    table = borderless_table()
    for heading in (*["Namespace"] * with_namespaces, "Workload", *WORKLOAD_COLUMNS):
        table.add_column(
            heading.upper(), justify="right" if heading in ("Place", "Pods") else "left", overflow="fold"
        )
    for each in queue.workloads:
        cells = *workload_name(each.kind, each.name, "/")[not with_namespaces :], *workload_cells(each)
        table.add_row(*(Text(one_line(cell)) for cell in cells))
    return table
