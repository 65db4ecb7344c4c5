"""`fairweir usage`."""

from __future__ import annotations

import enum
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

import typer

from quota.durations import parse_duration
from server.cli import flags
from server.cli.connection import TIMEOUT, Context, Kubeconfig, Server, TlsDir, connect
from server.cli.outcome import CommandError
from server.cli.output import console, print_json
from server.cli.usage_report import hours_table, write_csv
from server.files.errors import one_line
from server.rpc.plain_data import as_data


class Format(enum.StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def usage(
    invocation: typer.Context,
    since: Annotated[
        str,
        flags.flag(
            "--since",
            "The first day, in UTC: a date such as 2026-03-01, or the day that it was this long ago.",
            metavar="WHEN",
        ),
    ] = "7d",
    until: Annotated[str, flags.flag("--until", "The last day, in the same way.", metavar="WHEN")] = "0s",
    daily: Annotated[bool, flags.flag("--daily", "Give each day rows of its own.")] = False,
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
    server: Server = None,
    tls_dir: TlsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    output: Annotated[
        Format, flags.flag("--output -o", "For people, for programs, or for a spreadsheet.")
    ] = Format.TABLE,
) -> None:
    """Show the resource-hours that each group has used, within its guarantee and borrowed."""
    import grpc

    from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
    from server.rpc.generated.usage_pb2 import ListGroupUsageRequest

    first, last = _day("--since", since), _day("--until", until)
    if first > last:
        raise CommandError(f"--since is {first}, which is after --until, {last}")
    names = [one_line(name) for name in groups or ()]
    request = ListGroupUsageRequest(
        since=str(first), until=str(last), daily=daily, groups=names, namespace=one_line(namespace)
    )
    with connect(invocation, server, tls_dir, kubeconfig, context) as (channel, current):
        stub = QuotaServiceStub(channel)
        try:
            whole = page = stub.ListGroupUsage(request, timeout=TIMEOUT)
        except grpc.RpcError as error:
            if namespace or error.code() is not grpc.StatusCode.PERMISSION_DENIED:
                raise
            request.namespace = current
            whole = page = stub.ListGroupUsage(request, timeout=TIMEOUT)
        while page.next_page_token:
            request.page_token = page.next_page_token
            page = stub.ListGroupUsage(request, timeout=TIMEOUT)
            whole.rows.extend(page.rows)
    if output is Format.JSON:
        print_json({key: value for key, value in as_data(whole).items() if key != "next_page_token"})
    elif output is Format.CSV:
        write_csv(whole, sys.stdout)
    else:
        console().print(hours_table(whole, daily))
    for problem in whole.problems:
        print(f"warning: {one_line(problem)}", file=sys.stderr)


def _day(flag: str, text: str) -> date:
    with suppress(ValueError):
        return date.fromisoformat(text)
    with suppress(ValueError, OverflowError):
        return (datetime.now(UTC) - timedelta(seconds=parse_duration(text))).date()
    raise CommandError(f"{flag} {text!r} is neither a date, such as 2026-03-01, nor a time ago, such as 7d")
