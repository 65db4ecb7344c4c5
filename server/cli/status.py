"""`fairweir status`."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import RenderableType
from rich.live import Live

from server.cli import flags
from server.cli.connection import TIMEOUT, TlsDir, connect
from server.cli.output import as_data, console, print_json
from server.cli.tree_table import tree_table

if TYPE_CHECKING:
    import grpc

    from server.rpc.generated.quota_pb2 import QuotaInfoSummary

_REFRESH = 1.0


def status(
    server: flags.Server = flags.DEFAULT_ADDRESS,
    tls_dir: TlsDir = None,
    output: flags.Output = flags.Format.TABLE,
    watch: Annotated[
        bool, flags.flag("--watch -w", "Keep showing it as it changes. JSON comes a line a change.")
    ] = False,
) -> None:
    """Show the tree of groups: what each is promised, asks for, may use now, and uses."""
    with connect(server, tls_dir) as channel:
        data, view = _read(channel)
        if not watch:
            print_json(data) if output is flags.Format.JSON else console().print(view)
            return
        with suppress(KeyboardInterrupt):
            _watch(channel, output, data, view)


def list_quotas(channel: grpc.Channel) -> list[QuotaInfoSummary]:
    from server.rpc.generated.quota_pb2 import ListQuotasRequest
    from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub

    stub, request, summaries = QuotaServiceStub(channel), ListQuotasRequest(), []
    while True:
        page = stub.ListQuotas(request, timeout=TIMEOUT)
        summaries += list(page.quotas)
        if not page.next_page_token:
            return summaries
        request.page_token = page.next_page_token


def _read(channel: grpc.Channel) -> tuple[dict[str, Any], RenderableType]:
    summaries = list_quotas(channel)
    return {"quotas": [as_data(summary) for summary in summaries]}, tree_table(summaries)


def _watch(channel: grpc.Channel, output: flags.Format, data: dict[str, Any], view: RenderableType) -> None:
    out, shown = console(), None
    with Live(console=out, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            if data != shown:
                shown = data
                if output is flags.Format.JSON:
                    print(json.dumps(data, sort_keys=True), flush=True)
                elif out.is_terminal:
                    live.update(view, refresh=True)
                else:
                    out.print(view, "")
            time.sleep(_REFRESH)
            data, view = _read(channel)
