"""Runs as amounts over time, and those as SVG paths in a box of `STEPS` by `HEIGHT` that the page stretches."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from server.simulator.figures import work
from server.simulator.pool import Run
from server.simulator.replay import Outcome
from server.simulator.scenario import Scenario

STEPS = 240
HEIGHT = 1000
_NAMED_GROUPS = 6
_TIME_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1))

_Span = tuple[int, int, int]
"""From, until, and an amount."""


@dataclass(frozen=True, slots=True)
class Band:
    style: str
    """A class of the style sheet."""
    label: str
    path: str


class Plotter:
    """Every plot spans the window, and each step of it shows the mean over that step."""

    def __init__(self, scenario: Scenario, outcomes: Sequence[Outcome]) -> None:
        self._scenario = scenario
        self._length = max(1, scenario.end - scenario.start)
        self._queues = {outcome.policy: self._means(self._waits(outcome)) for outcome in outcomes}
        self.most_waiting = max(1, *(math.ceil(max(means)) for means in self._queues.values()))
        """The top of the scale that all plots of the queue share."""
        by_group = defaultdict[str, list[Run]](list)
        for job in scenario.jobs:
            by_group[job.quota].append(Run.at_once(job))
        largest = sorted(by_group, key=lambda group: (-self._size(by_group[group]), group))
        named = sorted(largest[:_NAMED_GROUPS])
        self._styles = {group: f"group-{index}" for index, group in enumerate(named)}
        self.legend = {style: group for group, style in self._styles.items()}
        """Labels by style, in the order of the bands from the bottom."""
        if others := len(largest) - len(named):
            self.legend["others"] = f"{others:,} more"
        if any(run.evicted for outcome in outcomes for run in outcome.runs):
            self.legend["lost"] = "lost to eviction"

    def use(self, outcome: Outcome, resource: str) -> list[Band]:
        """Stacked by group, with the capacity at the top. The highest comes first, for the next to cover."""
        spans = defaultdict[str, list[_Span]](list)
        for run in outcome.runs:
            if amount := run.total(resource):
                style = "lost" if run.evicted else self._styles.get(run.job.quota, "others")
                spans[style].append((run.start, run.end, amount))
        bands, level = [], [0.0] * STEPS
        for style, label in self.legend.items():
            if style in spans:
                level = [below + own for below, own in zip(level, self._means(spans[style]), strict=True)]
                bands.append(
                    Band(style, label, _area(level, self._scenario.capacity_with_flavors.amounts[resource]))
                )
        return bands[::-1]

    def queue(self, outcome: Outcome) -> list[Band]:
        return [Band("queue", "jobs waiting", _area(self._queues[outcome.policy], self.most_waiting))]

    def ticks(self) -> list[tuple[float, str]]:
        """Round times since the start, each with its place in per cent."""
        unit, size = next((each for each in _TIME_UNITS if self._length >= 3 * each[1]), _TIME_UNITS[-1])
        step = _round_up(self._length / size / 5) * size
        return [
            (round(100 * time / self._length, 2), f"{time // size:,} {unit}" if time else "0")
            for time in range(0, self._length + 1, step)
        ]

    def _size(self, runs: Sequence[Run]) -> float:
        capacity = self._scenario.capacity.amounts
        return max(work(runs, resource) / (amount or 1) for resource, amount in capacity.items())

    def _waits(self, outcome: Outcome) -> list[_Span]:
        stuck = [each.queued for each in outcome.never_ran if each.queued is not None]
        return [
            *((run.queued, run.start, 1) for run in outcome.runs),
            *((queued, self._scenario.end, 1) for queued in stuck),
        ]

    def _means(self, spans: Iterable[_Span]) -> list[float]:
        # Each edge adds to its own step in part, and to all later steps in full.
        changes = [0.0] * (STEPS + 1)
        for start, end, amount in spans:
            for time, change in ((start, amount), (end, -amount)):
                step, into = divmod((time - self._scenario.start) * STEPS, self._length)
                if step < STEPS:
                    changes[step] += change * (1 - into / self._length)
                    changes[step + 1] += change * into / self._length
        return [round(mean, 6) for mean in itertools.accumulate(changes[:STEPS])]


def _area(values: Sequence[float], top: float) -> str:
    heights = (HEIGHT - round(HEIGHT * value / (top or 1)) for value in values)
    steps = "".join(f"V{height}h{len(list(same))}" for height, same in itertools.groupby(heights))
    return f"M0 {HEIGHT}{steps}V{HEIGHT}z"


def _round_up(number: float) -> int:
    """The least of 1, 2, 5, 10, 20 and so on that is not below it."""
    power: int = 10 ** math.floor(math.log10(max(number, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= number)
