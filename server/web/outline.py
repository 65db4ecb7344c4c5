"""Which rows the page's tree has: the groups in order, less those that are folded away or filtered out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from quota.elastic.engine import Figures, GangPhase, GroupView, StateView
from quota.steps import Steps, sort_in_steps
from server.service.balance import SHOWN_AS, Balance, balances, flavor_balances
from server.service.uncounted import Uncounted
from server.web.query import Query

PAGE = 50
_BY_NAME, _BY_OTHER_TEXT, _INEXACT = range(3)
"""How well the search fits a group."""


class Outline:
    """The shape is noted group by group, so an edit meanwhile can misplace a row only until the next look."""

    def __init__(self, view: StateView, query: Query, own_waiting: Mapping[str, int]) -> None:
        self.view, self._query, self._own_waiting = view, query, own_waiting
        self.filtered = bool(query.search) or query.show != "all"
        self.expanded = len(view.groups) <= PAGE if query.expanded is None else query.expanded
        self.reading = view.figure_reader()
        self.rows: list[GroupView] = []
        self.children: defaultdict[GroupView, list[GroupView]] = defaultdict(list)
        self.waiting: defaultdict[GroupView, int] = defaultdict(int)
        """Pods, with those of descendants."""
        self.gangs: defaultdict[GroupView, Counter[GangPhase]] = defaultdict(Counter)
        """Likewise."""
        self.uncounted = Uncounted[GroupView]()
        self.found: set[str] = set()
        """The groups that the search finds, and their descendants."""
        self.matches: set[GroupView] = set()
        """The groups that pass both the search and the filter. Their ancestors are shown too."""
        self._exact: dict[GroupView, int] = {}
        """The groups that the search names in full, with their ancestors. They go before their siblings."""

    def build(self) -> Steps[None]:
        shown: set[GroupView] = set()
        gangs = yield from self.view.gang_counts()
        groups = list(self.view.groups.values())
        for group in (yield from sort_in_steps(groups, lambda each: (each.name in SHOWN_AS, each.name))):
            yield
            if group.parent is None or self._is_idle_built_in(group):
                continue
            self.children[group.parent].append(group)
            lineage = [*group.lineage(), group.root]
            self.uncounted.add(self.view.uncounted_use(group), lineage)
            if group.shares:
                self.uncounted.counted.update(group.max)
            if waiting := self._own_waiting.get(group.name):
                for level in lineage:
                    self.waiting[level] += waiting
            for level in lineage if group.name in gangs else ():
                self.gangs[level].update(gangs[group.name])
            if self.filtered and self._is_found(lineage):
                self.found.add(group.name)
                if self._passes(group):
                    self.matches.add(group)
                    shown.update(lineage)
                    self._note_exact(lineage)
        ahead = self._exact_first(self.view.roots())[::-1]
        while ahead:
            yield
            group = ahead.pop()
            if not self.filtered or group in shown:
                self.rows.append(group)
                if self.is_open(group):
                    ahead += reversed(self._exact_first(self.children.get(group, [])))

    def plain_of(self, resource: str, figures: Mapping[str, Figures]) -> Figures | None:
        """Of a flavor: the figures of its plain resource."""
        plain = self.view.plain(resource)
        return None if plain == resource else figures.get(plain)

    def balances(self, group: GroupView, each: Figures, plain: Figures | None = None) -> list[Balance]:
        """`plain` is given for a flavor of it."""
        limits = [("max", each.max), ("runtime", each.runtime)] if group.parent else [("capacity", each.max)]
        capacity = self.view.capacity(group, each.resource)
        notes = balances(each.used, each.request, each.effective_min, limits, capacity)
        return flavor_balances(notes, self.balances(group, plain), each.effective_min) if plain else notes

    def is_open(self, group: GroupView) -> bool:
        return self.filtered or not group.parent or self.expanded != (group.name in self._query.toggled)

    def _is_idle_built_in(self, group: GroupView) -> bool:
        return group.name in SHOWN_AS and not group.pods and not group.max

    def _is_found(self, lineage: list[GroupView]) -> bool:
        return any(
            self._query.finds(SHOWN_AS.get(group.name, group.name), group.tree, *group.spec.namespaces)
            for group in lineage[:-1]
        )

    def _note_exact(self, lineage: list[GroupView]) -> None:
        group, query = lineage[0], self._query
        if query.names(group.name):
            self._exact |= dict.fromkeys(lineage, _BY_NAME)
        elif query.names(group.tree, *group.spec.namespaces):
            for level in lineage:
                self._exact.setdefault(level, _BY_OTHER_TEXT)

    def _exact_first(self, siblings: list[GroupView]) -> list[GroupView]:
        return sorted(siblings, key=lambda each: self._exact.get(each, _INEXACT)) if self._exact else siblings

    def _passes(self, group: GroupView) -> bool:
        match self._query.show:
            case "all":
                return True
            case "waiting":
                return group.name in self._own_waiting
            case "invalid":
                return bool(group.placement_error or self.view.warning_about(group.name))
            case kind:
                figures = {each.resource: each for each in self.reading.figures(group)}
                return any(
                    note.kind == kind
                    for name, each in figures.items()
                    if self._query.resource in ("", name)
                    for note in self.balances(group, each, self.plain_of(name, figures))
                )
