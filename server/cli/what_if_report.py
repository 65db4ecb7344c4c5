"""A forecast as tables for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from quota import ResourceList
from server.cli.terminal import borderless_table
from server.files.errors import one_line
from server.rpc.generated.insight_pb2 import WhatIfResponse
from server.service.balance import SHOWN_AS, readable

_FIGURES = ("BEFORE", "AFTER", "USED", "RUNTIME", "MAX", "PODS")
_MODES = {
    "off": "Reclaim is off, so no pod is evicted.",
    "dry-run": "Reclaim only reports on this server. This is what would happen if it evicted.",
}


def report(reply: WhatIfResponse, fails_on_eviction: bool = False) -> Iterator[RenderableType]:
    """With `fails_on_eviction` it always says if reclaim is off, since that may be why nothing is evicted."""
    rows = [[name] for name in reply.pruned.names]
    yield from _section("Groups that would be pruned", ("GROUP",), rows, reply.pruned.total)
    rows = [[each.namespace, each.quota, f"{each.pods:,}", each.effect] for each in reply.lost_namespaces]
    headings: tuple[str, ...] = ("NAMESPACE", "GROUP", "PODS", "EFFECT")
    yield from _section("Namespaces left without a group", headings, rows, reply.lost_namespaces_total)
    rows = [_figures(each, each.before, each.after, each.used) for each in reply.runtimes]
    headings = ("GROUP", "RESOURCE", "BEFORE", "AFTER", "USED")
    yield from _section("Runtimes that change", headings, rows, reply.runtimes_total)
    for title, pods in (
        ("Pods that would start", reply.started),
        ("Pods that would be evicted", reply.evicted),
        ("Pods that would be evicted once their disruption budgets allow it", reply.shielded),
        ("Pods that would no longer start", reply.held_back),
        ("Pods that would no longer be evicted", reply.spared),
        ("Pods that could never start", reply.stranded),
        ("Pods that name a group that would be gone", reply.group_gone),
    ):
        explained = any(each.why for each in pods.pods)
        columns = ("POD", "GROUP", "REQUESTS", "WHY")[: 4 if explained else 3]
        rows = [_pod(each)[: len(columns)] for each in pods.pods]
        yield from _section(title, columns, rows, pods.total, sum(each.gang_pods or 1 for each in pods.pods))
    rows = [_figures(each, each.used, each.runtime, each.max) for each in reply.over_limit]
    headings = ("GROUP", "RESOURCE", "USED", "RUNTIME", "MAX")
    yield from _section("Left over their limits", headings, rows, reply.over_limit_total)
    runtimes = "" if reply.runtimes_total else "No runtime changes. "
    yield Text(f"{runtimes}{reply.started.total:,} would start and {reply.evicted.total:,} would be evicted.")
    matters = reply.evicted.total or reply.shielded.total or reply.spared.total or reply.over_limit_total
    if reply.reclaim_mode == "off" and reply.evicted.total:
        yield Text("Reclaim is off, but the pods of a gang that stays partly bound are still evicted.")
    elif reply.reclaim_mode in _MODES and (matters or (fails_on_eviction and reply.reclaim_mode == "off")):
        yield Text(_MODES[reply.reclaim_mode])


def _section(
    title: str, headings: Sequence[str], rows: list[list[str]], total: int, shown: int = 0
) -> Iterator[RenderableType]:
    """`shown` is how much of the total the rows stand for, if not one each."""
    if not total:
        return
    yield Text(f"{title}: {total:,}", "bold")
    table = borderless_table()
    for heading in headings:
        table.add_column(heading, justify="right" if heading in _FIGURES else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    yield table
    if (rest := total - (shown or len(rows))) > 0:
        yield Text(f"and {rest:,} more: raise --limit to see them")
    yield Text()


def _figures(row: WhatIfResponse.Runtime | WhatIfResponse.Excess, *amounts: str) -> list[str]:
    name = row.resource
    shown = [readable(name, ResourceList({name: each}).amounts[name]) if each else "-" for each in amounts]
    return [SHOWN_AS.get(row.quota, row.quota), name, *shown]


def _pod(effect: WhatIfResponse.Effect) -> list[str]:
    pod, amounts = effect.pod, effect.gang_requests if effect.gang else effect.pod.requests
    requests = ",".join(f"{name}={amount}" for name, amount in sorted(amounts.items()))
    gang = effect.gang and f"gang {effect.gang} ({effect.gang_pods:,} pod{'s' * (effect.gang_pods > 1)})"
    return [
        gang or "/".join(filter(None, (pod.namespace, pod.name or pod.uid))),
        SHOWN_AS.get(pod.quota, pod.quota),
        requests,
        effect.why,
    ]
