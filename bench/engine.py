"""The engine's CPU time for one pod cycle under the contended load: `python -m bench.engine`."""

from __future__ import annotations

import statistics
import time
from collections import deque
from collections.abc import Iterable, Sequence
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
    return [_measure(shape, cycles, runs) for shape in shapes]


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


def _measure(shape: Shape, cycles: int, runs: int) -> Figure:
    load = contended(shape)
    manager, stream, staying = load.start(), new_pods(load.specs), deque[str]()
    run_cycles(manager, list(islice(stream, cycles // 10)), staying)
    times, granted, asked = [], 0, 0
    for _ in range(runs):
        pods = list(islice(stream, cycles))
        start = time.process_time()
        granted += run_cycles(manager, pods, staying)
        times.append((time.process_time() - start) / cycles)
        asked += sum(pod.quota != DEFAULT for pod in pods)
    return Figure(shape, statistics.median(times) * 1e6, granted / asked)


def main() -> None:
    for shape in SHAPES:
        [figure] = measure([shape])
        print(f"{shape!s:<26}{figure.microseconds:>8.1f} µs{figure.granted:>8.0%} granted", flush=True)


if __name__ == "__main__":
    main()
