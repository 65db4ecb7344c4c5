"""`fairweir usage`."""

from __future__ import annotations

import enum
import sys
from datetime import UTC, datetime
from typing import Annotated

import grpc
import typer

from server.cli import flags
from server.cli.connection import TIMEOUT, Context, Kubeconfig, Server, TlsDir, connect
from server.cli.days import read_days
from server.cli.output import print_json
from server.cli.terminal import console
from server.cli.usage_report import hours_table, nothing_used, write_csv
from server.files.errors import one_line
from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
from server.rpc.generated.usage_pb2 import ListGroupUsageRequest
from server.rpc.plain_data import as_data


class UsageFormat(enum.StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def usage(
    invocation: typer.Context,
    since: Annotated[
        str,
        flags.flag(
            "--since",
            "The first day, in UTC: a date such as 2026-03-01, a month such as 2026-03, or a time ago such as "
            "36h, 7d or 2w. The default is 7 days before the last.",
            metavar="WHEN",
        ),
    ] = "",
    until: Annotated[
        str,
        flags.flag("--until", "The last day, written like --since. The default is today.", metavar="WHEN"),
    ] = "",
    daily: Annotated[bool, flags.flag("--daily", "Show each day by itself.")] = False,
    groups: Annotated[
        list[str] | None, flags.flag("--group", "Only this group. Repeatable.", metavar="NAME")
    ] = None,
    namespace: Annotated[
        str,
        flags.flag(
            "--namespace -n",
            "Only this namespace's groups. The default is all that you may see.",
            metavar="NAME",
        ),
    ] = "",
    all_namespaces: Annotated[
        bool, flags.flag("--all-namespaces -A", "Every group, or an error if you may not see them all.")
    ] = False,
    server: Server = None,
    tls_dir: TlsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    output: Annotated[
        UsageFormat, flags.flag("--output -o", "Print for people, as JSON, or as CSV.")
    ] = UsageFormat.TABLE,
) -> None:
    """Show the resource-hours that each group has used.

    Hours within a group's guarantee are OWNED, and the others are BORROWED.
    """

    first, last = read_days(since, until, datetime.now(UTC))
    namespace = "" if all_namespaces else namespace
    names = [one_line(name) for name in groups or ()]
    request = ListGroupUsageRequest(
        since=str(first), until=str(last), daily=daily, groups=names, namespace=one_line(namespace)
    )
    with connect(invocation, server, tls_dir, kubeconfig, context) as (channel, current):
        stub = QuotaServiceStub(channel)
        try:
            whole = page = stub.ListGroupUsage(request, timeout=TIMEOUT)
        except grpc.RpcError as error:
            if namespace or all_namespaces or error.code() is not grpc.StatusCode.PERMISSION_DENIED:
                raise
            request.namespace = current
            whole = page = stub.ListGroupUsage(request, timeout=TIMEOUT)
        while page.next_page_token:
            request.page_token = page.next_page_token
            page = stub.ListGroupUsage(request, timeout=TIMEOUT)
            whole.rows.extend(page.rows)
    if output is UsageFormat.JSON:
        print_json({key: value for key, value in as_data(whole).items() if key != "next_page_token"})
    elif output is UsageFormat.CSV:
        write_csv(whole, sys.stdout)
    else:
        console().print(hours_table(whole, daily))
    if output is not UsageFormat.TABLE and not whole.rows:
        print(f"warning: {nothing_used(whole)}", file=sys.stderr)
    for problem in whole.problems:
        print(f"warning: {one_line(problem)}", file=sys.stderr)
