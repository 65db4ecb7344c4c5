"""The tree of groups as a table: a row for each group and resource."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from rich.table import Table
from rich.text import Text

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, SYSTEM
from server.cli.terminal import borderless_table
from server.files.errors import one_line
from server.rpc.generated.quota_pb2 import QuotaInfoSummary
from server.rpc.selectors import selector_of
from server.service.balance import (
    NO_LIMIT,
    SHOWN_AS,
    Balance,
    balances,
    budget_words,
    flavor_balances,
    group_settings,
    readable,
    readable_min,
)
from server.service.uncounted import Uncounted, uncounted_words

_COLOURS = {"over": "red", "borrows": "yellow", "lends": "green"}


def tree_table(summaries: Sequence[QuotaInfoSummary]) -> Table:
    return _table(summaries, _walk(summaries))


def share_table(group: QuotaInfoSummary) -> Table:
    """One group's rows of that table."""
    return _table([group], iter([("", "", group)]))


def _table(summaries: Sequence[QuotaInfoSummary], rows: Iterator[tuple[str, str, QuotaInfoSummary]]) -> Table:
    table = borderless_table()
    table.add_column("GROUP", no_wrap=True)
    table.add_column("RESOURCE", no_wrap=True)
    for heading in ("MIN", "MAX", "REQUEST", "RUNTIME", "USED"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("NOTE")
    totals = _uncounted(summaries)
    counted = totals.counted | {
        name for group in summaries for name in (*group.used, *(group.max if group.name != ROOT else ()))
    }
    cluster = next((group for group in summaries if group.name == ROOT), None)
    for first, rest, group in rows:
        uncounted = totals.of(group.name)
        resources = sorted(
            {
                *group.max,
                *group.no_ceiling,
                *group.min,
                *group.request,
                *group.used,
                *uncounted,
                *group.budget.hours,
            },
            key=lambda name: name.partition("@"),
        )
        if group.name == ROOT and counted:
            resources = [name for name in resources if name in counted or name.partition("@")[0] in counted]
        name = Text(first) + Text(one_line(SHOWN_AS.get(group.name, group.name)), "bold")
        if group.tree and group.parent_name == ROOT:
            name.append(one_line(f" [tree {group.tree}]"))
        problem = Text(one_line(group.problem or group.warning), "red")
        if not resources and group.name not in (DEFAULT, SYSTEM):
            table.add_row(name, *[""] * 6, problem)
        for index, resource in enumerate(resources):
            more = uncounted.get(resource, 0)
            note = problem if problem and not index else _note(group, resource, more, cluster)
            label = "  " * (_plain(resource) in resources) + one_line(resource)
            table.add_row(rest if index else name, label, *_figures(group, resource, more), note)
        for setting in _settings(group):
            table.add_row(rest, *[""] * 6, Text(one_line(setting)))
    return table


def gang_table(summaries: Sequence[QuotaInfoSummary]) -> Table:
    """A row for each group that has gangs."""
    table = borderless_table()
    table.add_column("GANGS OF", no_wrap=True)
    for heading in ("WAITING", "PARTLY BOUND", "RUNNING"):
        table.add_column(heading, justify="right", no_wrap=True)
    for group in summaries:
        if group.HasField("gangs"):
            gangs, name = group.gangs, Text(one_line(SHOWN_AS.get(group.name, group.name)), "bold")
            partly_bound = Text(f"{gangs.partly_bound:,}", "yellow" if gangs.partly_bound else "")
            table.add_row(name, f"{gangs.waiting:,}", partly_bound, f"{gangs.running:,}")
    return table


def _uncounted(summaries: Sequence[QuotaInfoSummary]) -> Uncounted[str]:
    """The cluster's row is of the default tree alone."""
    totals, parents = Uncounted[str](), {group.name: group.parent_name for group in summaries}
    for group in summaries:
        if group.name not in SHOWN_AS and not group.problem:
            totals.counted.update(group.max, group.no_ceiling)
            lineage = [group.name]
            # Each group is read at its own moment, so parents may seem to be missing or to form a cycle.
            while (parent := parents.get(lineage[-1], ROOT)) not in (ROOT, *lineage):
                lineage.append(parent)
            own_use = ResourceList(dict(group.uncounted_used)).amounts
            totals.add(own_use, lineage if group.tree else [*lineage, ROOT])
    return totals


def _walk(summaries: Sequence[QuotaInfoSummary]) -> Iterator[tuple[str, str, QuotaInfoSummary]]:
    """Each group, parents first, with the branches to draw on its first row and on the others."""
    placed = {group.name for group in summaries if not group.problem}
    children: dict[str, list[QuotaInfoSummary]] = {}
    for group in sorted(summaries, key=lambda group: (group.name in SHOWN_AS, group.name)):
        if group.name not in (DEFAULT, SYSTEM) or group.request or group.max:
            parent = group.parent_name if group.parent_name in placed and not group.problem else ROOT
            children.setdefault("" if group.name == ROOT else parent, []).append(group)

    def below(
        group: QuotaInfoSummary, first: str, indent: str
    ) -> Iterator[tuple[str, str, QuotaInfoSummary]]:
        mine = children.pop(group.name, [])
        yield first, indent + ("│" if mine else ""), group
        for child in mine:
            last = child is mine[-1]
            yield from below(child, indent + ("└ " if last else "├ "), indent + ("  " if last else "│ "))

    for root in children.pop("", []):
        yield from below(root, "", "")


def _settings(group: QuotaInfoSummary) -> list[str]:
    selects = group.HasField("namespace_selector")
    return group_settings(
        group.reserve_after, selector_of(group.namespace_selector) if selects else None, group.min_runtime
    )


def _amount(resource: str, amounts: Mapping[str, str]) -> int | None:
    return ResourceList({resource: amounts[resource]}).amounts[resource] if resource in amounts else None


def _figure(resource: str, amounts: Mapping[str, str], absent: str) -> str:
    amount = _amount(resource, amounts)
    return absent if amount is None else readable(resource, amount)


def _figures(group: QuotaInfoSummary, resource: str, uncounted: int) -> list[str]:
    """Min, max, request, runtime and use. Pods that run ask for what they use, be it counted or not."""
    stated, effective = _amount(resource, group.min), _amount(resource, group.effective_min)
    no_figure = NO_LIMIT if group.name == ROOT and resource in group.no_ceiling else "-"
    return [
        "-" if stated is None else readable_min(resource, stated, effective),
        _figure(resource, group.max, no_figure),
        readable(resource, (_amount(resource, group.request) or 0) + uncounted),
        _figure(resource, group.runtime, no_figure),
        readable(resource, (_amount(resource, group.used) or 0) + uncounted),
    ]


def _plain(resource: str) -> str:
    """Empty unless the name has a flavor."""
    return resource.rpartition("@")[0]


def _balances(group: QuotaInfoSummary, resource: str, cluster: QuotaInfoSummary | None) -> list[Balance]:
    # An older server sends no effective min.
    used, request, guarantee = (
        _amount(resource, each) or 0 for each in (group.used, group.request, group.effective_min or group.min)
    )
    limits = {"capacity": group.max} if group.name == ROOT else {"max": group.max, "runtime": group.runtime}
    notes = balances(
        used,
        request,
        None if group.name in SHOWN_AS or group.problem else guarantee,
        [(name, _amount(resource, amounts)) for name, amounts in limits.items()],
        None
        if not cluster or group.tree or resource in cluster.no_ceiling
        else _amount(resource, cluster.max) or 0,
    )
    if (plain := _plain(resource)) in group.runtime and group.name not in SHOWN_AS:
        return flavor_balances(notes, _balances(group, plain, cluster), guarantee)
    return notes


def _note(group: QuotaInfoSummary, resource: str, uncounted: int, cluster: QuotaInfoSummary | None) -> Text:
    notes = _balances(group, resource, cluster)
    parts = [Text(note.words(resource), _COLOURS[note.kind]) for note in notes[:1]]
    if (limit := _amount(resource, group.lending_limit)) is not None:
        parts.append(Text(f"lendingLimit {readable(resource, limit)}"))
    if resource in group.budget.hours:
        hours = ResourceList(dict(group.budget.hours))[resource].milli_value / 1000
        used = group.budget_used_hours.get(resource, 0)
        words = budget_words(resource, group.budget.period, hours, used)
        parts.append(Text(words, "yellow" if used >= hours else ""))
    if uncounted:
        parts.append(Text(uncounted_words(resource, uncounted), "yellow"))
    return Text(", ").join(parts)
