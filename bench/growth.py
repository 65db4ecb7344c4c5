"""What the main operations cost in a cluster of ten times the usual size: `python -m bench growth`."""

from __future__ import annotations

import asyncio
import gc
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.operations import Operations, cluster_of
from bench.size import Size
from bench.table import Row

_FLAT, _LINEAR = 2, 15
"""Targets: a filter call should not grow, and nothing else by much more than the cluster does."""
_MEASURED = (
    ("a start", Operations.start, 1, _LINEAR),
    ("a relist", Operations.relist, 1, _LINEAR),
    ("taking in a backlog", Operations.add_backlog, 1, _LINEAR),
    ("a pod's cycle, with its passes", Operations.pod_cycle, 200, _LINEAR),
    ("a filter call", Operations.filter_call, 300, _FLAT),
    ("a filter call that finds the pass behind", Operations.hurried_filter_call, 300, _LINEAR),
    ("a quota edit", Operations.edit_quota, 20, _LINEAR),
    ("a node's change", Operations.cordon_node, 20, _LINEAR),
    ("a round of reclaim", Operations.reclaim, 5, _LINEAR),
    ("a scrape", Operations.scrape, 5, _LINEAR),
    ("explain", Operations.explain, 10, _LINEAR),
    ("what-if", Operations.what_if, 1, _LINEAR),
)
"""With how often each is run, and its target."""


def growth_rows(folder: Path, size: Size) -> Iterator[Row]:
    yield from asyncio.run(_measure(folder, size))


async def _measure(folder: Path, size: Size) -> list[Row]:
    """The two clusters take turns, so that a busy moment of the machine falls on both."""
    usual, rows = max(size.of(15_000), 300), []
    async with cluster_of(folder, usual) as small, cluster_of(folder, 10 * usual) as large:
        for what, operation, times, target in _MEASURED:
            runs: dict[Operations, list[float]] = {small: [], large: []}
            for cluster in [small, large] * size.of(times):
                cluster.settle()
                # Of this thread, since the scripted API servers have others.
                start = time.thread_time()
                await operation(cluster)
                runs[cluster].append(time.thread_time() - start)
            gc.freeze()
            unit, scale = ("µs", 1e6) if target == _FLAT else ("ms", 1e3)
            before, after = (median(each) * scale for each in runs.values())
            title = f"CPU with {10 * usual:,} pods: {what}"
            rows.append(Row(title, after, unit, before, f"{unit}, with {usual:,}", ("≤", target)))
    gc.unfreeze()
    return rows
