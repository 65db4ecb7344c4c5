"""Memory over a million pods whose namespaces, groups, nodes and resources are all new: `python -m bench memory`."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.size import Size
from bench.table import Row
from bench.turnover import Turnover, wave
from quota.elastic import Options
from quota.elastic.engine import Engine

_PASSING = 240
"""With the ten that go through the queue, a wave has 250 pods."""
_SMALL_WAVES = 0.0045
"""For each pod of the run. The first 4,500 waves have only those ten, since some bounded tables take 4,096 to fill."""
_TENTHS = 10


def memory_rows(folder: Path, size: Size) -> Iterator[Row]:
    """In a new process, since memory that other parts have freed would hide a leak."""
    pods = size.of(1_000_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        megabytes = pool.submit(_resident_by_tenth, pods).result()
    what = f"Memory after {pods:,} pods with ever new names"
    yield Row(what, megabytes[-1], "MB", megabytes[1], "MB, after a fifth", ("≤", 1.05))


def _resident_by_tenth(pods: int) -> list[float]:
    world = Turnover(Engine(Options(in_cluster=True, queue=True, backfill=True), reclaim_after=0))
    megabytes = []
    for tenth in range(1, _TENTHS + 1):
        while world.seen["pods"] < pods * tenth // _TENTHS:
            number = world.seen["waves"]
            world.play(wave(number, _PASSING if number >= pods * _SMALL_WAVES else 0))
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    return megabytes
