"""The CPU time of `fairweir simulate` on a month of a production cluster, with cpu, memory and GPUs all limited."""

from __future__ import annotations

import json
import random
import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import median

import yaml

from bench.load import GPU
from bench.size import Size
from bench.table import Row
from bench.trace_quotas import peaks, quotas_for
from quota import ResourceList
from server.files.trace import TraceJob, read_trace
from server.files.trace_writer import TraceWriter

_ROWS, _APPLICATIONS = 23_871, 156
_HOUR, _DAY, _MONTH = 3_600_000, 86_400_000, 31 * 86_400_000
_POOL = 88
"""Per cent of the peak demand for each resource."""


def simulator_rows(folder: Path, size: Size, trace: str | None = None) -> Iterator[Row]:
    """With no `trace` it makes one up. The small replay is run before, between and after the two large ones."""
    jobs = (read_trace(trace) if trace else _made_up())[:: size.divisor]
    whole, tenth = _Inputs(folder / "whole", jobs), _Inputs(folder / "tenth", jobs[::10])
    small, large = [tenth.seconds("reclaim")], dict[str, float]()
    for policy in ("fixed", "reclaim"):
        large[policy] = whole.seconds(policy)
        small += [tenth.seconds("reclaim")] if len(small) < size.runs else []
    what = f"CPU of `simulate` under `reclaim`, {len(jobs):,} {'recorded' if trace else 'made-up'} jobs"
    yield Row(what, large["reclaim"], "s", large["fixed"], "s, under `fixed`", ("≤", 5))
    yield Row("The same", large["reclaim"], "s", median(small), "s, with every tenth job", ("≤", 15))


class _Inputs:
    """A trace, a pool that is too small for it, and a quota for each of its groups."""

    def __init__(self, folder: Path, jobs: Sequence[TraceJob]) -> None:
        as_one = [job._replace(quota="all") for job in jobs]
        names = sorted({name for job in jobs for name in job.requests.without_zeros()})
        pool = ResourceList.from_amounts(
            {name: -(-peaks(as_one, name)["all"] * _POOL // 100) for name in names}
        )
        folder.mkdir()
        TraceWriter(trace := folder / "trace.csv").add(jobs)
        (quotas := folder / "quotas.yaml").write_text(yaml.safe_dump_all(quotas_for(jobs, pool)))
        self._jobs, self._flags = len(jobs), [f"--file={quotas}", f"--trace={trace}", f"--capacity={pool}"]

    def seconds(self, policy: str) -> float:
        command = [str(Path(sys.executable).with_name("fairweir")), "simulate", *self._flags]
        before = _cpu_of_children()
        done = subprocess.run([*command, f"--policy={policy}", "-ojson"], stdout=subprocess.PIPE, check=True)
        if json.loads(done.stdout)["policies"][0]["jobs"] != self._jobs:
            raise RuntimeError("the simulator has lost jobs")
        return _cpu_of_children() - before


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _made_up() -> list[TraceJob]:
    """Instances of applications of very different sizes, in the proportions of a production cluster that serves models.

    Each application has one size of instance with a GPU and one without. They come one or a few at a time.
    """
    rng = random.Random(0)
    sizes = [
        (_without_gpu(rng.choice([48, 48, 64, 64, 96, 96, 192])), _with_gpu(rng.choice([8, 8, 8, 12, 16])))
        for _ in range(_APPLICATIONS)
    ]
    weights = [rng.lognormvariate(0, 1.5) for _ in sizes]

    def instances() -> Iterator[TraceJob]:
        while True:
            [number] = rng.choices(range(_APPLICATIONS), weights)
            submit = 0 if rng.random() < 0.3 else rng.randrange(_MONTH // 1000) * 1000
            requests = sizes[number][rng.random() < (0.25 if submit else 0.45)]
            for _ in range(rng.choice([1, 1, 1, 2, 3])):
                yield TraceJob("instance", f"app-{number}", submit, _duration(rng, submit), 0, requests, 0)

    return sorted(islice(instances(), _ROWS), key=lambda job: job.submit)


def _without_gpu(cores: int) -> ResourceList:
    return ResourceList(cpu=cores, memory=f"{5 * cores}Gi")


def _with_gpu(cores: int) -> ResourceList:
    return _without_gpu(cores) + ResourceList({GPU: 1})


def _duration(rng: random.Random, submit: int) -> int:
    """Most of those that run at the start outlive the trace. Of the later ones, a third run for days or weeks."""
    if not submit:
        length = _MONTH if rng.random() < 0.65 else rng.uniform(0, _MONTH)
    elif rng.random() < 0.33:
        length = rng.uniform(2 * _DAY, 25 * _DAY)
    else:
        length = rng.lognormvariate(0, 2) * 2 * _HOUR
    return int(min(length, _MONTH - submit)) // 1000 * 1000
