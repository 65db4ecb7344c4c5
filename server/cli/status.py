"""`fairweir status`."""

from __future__ import annotations

import itertools
import json
import time
from contextlib import suppress
from typing import Annotated, Any

import grpc
import typer
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from server.cli import flags
from server.cli.connection import TIMEOUT, Context, Kubeconfig, Server, TlsDir, connect
from server.cli.output import print_json
from server.cli.resource_quota_table import resource_quota_table
from server.cli.terminal import console
from server.cli.tree_table import gang_table, tree_table
from server.files.errors import one_line
from server.rpc.generated.quota_pb2 import ListQuotasRequest, QuotaInfoSummary
from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
from server.rpc.generated.resource_quota_pb2 import ListUsageRequest, NamespaceUsage
from server.rpc.generated.resource_quota_pb2_grpc import ResourceQuotaServiceStub
from server.rpc.plain_data import as_data

_Usage = tuple[list[NamespaceUsage], str]

_REFRESH = 1.0
_USAGE_EVERY = 5
"""Refreshes between readings of ResourceQuota usage, which costs the server a pass over the pods."""


def status(
    invocation: typer.Context,
    server: Server = None,
    tls_dir: TlsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    output: flags.Output = flags.Format.TABLE,
    watch: Annotated[
        bool,
        flags.flag("--watch -w", "Keep the table up to date. With -o json, print a line for each change."),
    ] = False,
) -> None:
    """Show the tree of groups, and any ResourceQuotas.

    For each resource, MIN is what a group is guaranteed and MAX its ceiling. REQUEST is what its running and waiting
    pods ask for, RUNTIME its share at this moment, and USED what its admitted pods take.
    """
    with connect(invocation, server, tls_dir, kubeconfig, context) as (channel, _):
        if not watch:
            data, view = _read(channel, _list_usage(channel))
            if output is flags.Format.JSON:
                print_json(data)
            else:
                console().print(view)
            return
        with suppress(KeyboardInterrupt):
            _watch(channel, output)


def list_quotas(channel: grpc.Channel) -> list[QuotaInfoSummary]:

    stub, request, summaries = QuotaServiceStub(channel), ListQuotasRequest(), []
    while True:
        page = stub.ListQuotas(request, timeout=TIMEOUT)
        summaries += list(page.quotas)
        if not page.next_page_token:
            return summaries
        request.page_token = page.next_page_token


def _list_usage(channel: grpc.Channel) -> _Usage:
    """The namespaces that have ResourceQuotas, or why they cannot be shown. A server with them off has none."""

    stub, request, namespaces = ResourceQuotaServiceStub(channel), ListUsageRequest(), []
    while True:
        try:
            page = stub.ListUsage(request, timeout=TIMEOUT)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.FAILED_PRECONDITION:
                return [], ""
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                return [], error.details() or error.code().name
            raise
        namespaces += list(page.namespaces)
        if not page.next_page_token:
            return namespaces, ""
        request.page_token = page.next_page_token


def _read(channel: grpc.Channel, usage: _Usage) -> tuple[dict[str, Any], RenderableType]:
    summaries, (namespaces, problem) = list_quotas(channel), usage
    data = {
        "quotas": [as_data(summary) for summary in summaries],
        "resource_quotas": [as_data(entry) for entry in namespaces],
        "resource_quotas_problem": problem,
    }
    parts: list[RenderableType] = [tree_table(summaries)]
    if (gangs := gang_table(summaries)).row_count:
        parts += ["", gangs]
    if namespaces:
        parts += ["", resource_quota_table(namespaces)]
    if problem:
        parts += ["", Text(one_line(f"ResourceQuotas are unknown: {problem}"), "yellow")]
    return data, Group(*parts)


def _watch(channel: grpc.Channel, output: flags.Format) -> None:
    out, shown = console(), None
    with Live(console=out, auto_refresh=False, redirect_stdout=False) as live:
        for turn in itertools.count():
            if not turn % _USAGE_EVERY:
                usage = _list_usage(channel)
            data, view = _read(channel, usage)
            if data != shown:
                shown = data
                if output is flags.Format.JSON:
                    print(json.dumps(data, sort_keys=True), flush=True)
                elif out.is_terminal:
                    live.update(view, refresh=True)
                else:
                    out.print(view, "")
            time.sleep(_REFRESH)
