"""ResourceQuotas as a table, by their namespaces' groups: a row for each quota and resource."""

from __future__ import annotations

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from quota import ResourceList
from quota.elastic import DEFAULT
from server.cli.terminal import borderless_table
from server.files.errors import one_line
from server.rpc.generated.resource_quota_pb2 import NamespaceUsage, ResourceQuotaUsage
from server.service.balance import SHOWN_AS, readable


def resource_quota_table(namespaces: Sequence[NamespaceUsage]) -> Table:
    table = borderless_table()
    for heading in ("GROUP", "NAMESPACE", "RESOURCEQUOTA", "RESOURCE"):
        table.add_column(heading, overflow="fold")
    for heading in ("HARD", "USED"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("NOTE")
    for entry in sorted(namespaces, key=lambda entry: (entry.group == DEFAULT, entry.group, entry.namespace)):
        group = Text(one_line(SHOWN_AS.get(entry.group, entry.group)), "bold")
        place = group, Text(one_line(entry.namespace))
        if entry.problem:
            table.add_row(*place, *[""] * 4, Text(one_line(entry.problem), "red"))
        for quota in entry.quotas:
            names = (*place, Text(one_line(quota.name)))
            if not quota.hard:
                table.add_row(*names)
            for index, resource in enumerate(sorted(quota.hard)):
                table.add_row(
                    *(("", "", "") if index else names), one_line(resource), *_figures(quota, resource)
                )
    return table


def _figures(quota: ResourceQuotaUsage, name: str) -> tuple[str, str, Text]:
    resource = (
        name.rpartition(".storageclass.storage.k8s.io/")[2].removeprefix("requests.").removeprefix("limits.")
    )
    hard, used = (
        ResourceList({resource: amounts.get(name, 0)}).amounts[resource]
        for amounts in (quota.hard, quota.used)
    )
    if name in quota.unknown:
        return readable(resource, hard), "?", Text("unknown", "yellow")
    if name not in quota.used:
        return readable(resource, hard), "-", Text("not tracked")
    if used > hard:
        note = Text(f"{readable(resource, used - hard)} over", "red")
    else:
        note = Text("full" if used == hard else "", "yellow")
    return readable(resource, hard), readable(resource, used), note
