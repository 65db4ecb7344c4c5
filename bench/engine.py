"""The engine's CPU time for one pod cycle under the contended load: `python -m bench.engine`."""

from __future__ import annotations

import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from bench.load import SHAPES, Shape, contended, new_pods
from quota.elastic import DEFAULT, GroupQuotaManager, QuotaPod

_DEFAULT_PODS = 5
"""This many default-group pods stay, so that the pool wanders."""


@dataclass(frozen=True, slots=True)
class Figure:
    shape: Shape
    microseconds: float
    """Process CPU time for one cycle: the median of the runs' means."""
    granted: float
    """The part of the pods outside the default group that fitted."""


def measure(shapes: Iterable[Shape] = SHAPES, cycles: int = 4000, runs: int = 5) -> list[Figure]:
    """A cycle is `apply_pod`, `pre_filter`, `reserve` and `delete_pod` for a new pod."""
    return [measure_in_turns([shape], cycles, runs)[0] for shape in shapes]


def run_cycles(manager: GroupQuotaManager, pods: Sequence[QuotaPod], staying: deque[str]) -> int:
    """Returns how many pods outside the default group fitted."""
    granted = 0
    for pod in pods:
        manager.apply_pod(pod)
        manager.pre_filter(pod)
        decision = manager.reserve(pod, 0.0)
        if pod.quota != DEFAULT:
            granted += decision.fits
            manager.delete_pod(pod.uid)
            continue
        staying.append(pod.uid)
        if len(staying) > _DEFAULT_PODS:
            manager.delete_pod(staying.popleft())
    return granted


def measure_in_turns(shapes: Sequence[Shape], cycles: int = 4000, runs: int = 5) -> list[Figure]:
    """The shapes take turns, so that their figures can be compared on a noisy machine."""
    started = [_runs(shape, cycles) for shape in shapes]
    found = zip(*([next(each) for each in started] for _ in range(runs)), strict=True)
    return [
        Figure(
            shape, statistics.median(time for time, _ in its) * 1e6, statistics.mean(part for _, part in its)
        )
        for shape, its in zip(shapes, found, strict=True)
    ]


def _runs(shape: Shape, cycles: int) -> Iterator[tuple[float, float]]:
    """Of each run: the seconds for one cycle, and the part of the pods that fitted."""
    load = contended(shape)
    manager, stream, staying = load.start(), new_pods(load.specs), deque[str]()
    run_cycles(manager, list(islice(stream, cycles // 10)), staying)
    while True:
        pods = list(islice(stream, cycles))
        start = time.process_time()
        granted = run_cycles(manager, pods, staying)
        yield (time.process_time() - start) / cycles, granted / sum(pod.quota != DEFAULT for pod in pods)


def main() -> None:
    for shape in SHAPES:
        [figure] = measure([shape])
        print(f"{shape!s:<26}{figure.microseconds:>8.1f} µs{figure.granted:>8.0%} granted", flush=True)


if __name__ == "__main__":
    main()
