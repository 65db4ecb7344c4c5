"""The evictions of each group's pods, as text."""

from __future__ import annotations

from collections import Counter

from quota.elastic.engine import Cause
from quota.steps import Steps, in_slices
from server.service.settings import ReclaimMode
from server.service.state import State
from server.web.group_metrics import quoted

_NAME = "fairweir_group_evictions_total"


def eviction_metrics(state: State) -> Steps[list[str]]:
    """With reclaim, each group's commonest series starts at zero, so that `increase` sees its first eviction too."""
    groups, counts, settings = state.engine.view.groups, state.journal.evictions_by_group, state.settings
    usual = Cause.BORROWED.value, "evicted" if settings.evicts else "dry_run"
    zero = {} if settings.reclaim is ReclaimMode.OFF else {usual: 0}
    lines = [f"# HELP {_NAME} Evictions of the group's own pods.\n# TYPE {_NAME} counter\n"]
    for names in in_slices(list(groups if zero else counts), 256):
        for name in filter(groups.__contains__, names):
            its = counts.get(name, Counter())
            for (cause, outcome), count in ({**zero, **its} if groups[name].shares else its).items():
                lines.append(f'{_NAME}{{group={quoted(name)},cause="{cause}",outcome="{outcome}"}} {count}\n')
        yield
    return lines
