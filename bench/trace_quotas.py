"""Print ElasticQuotas for a trace: a top-level group for each of its quotas, with mins in proportion to peaks.

    python bench/trace_quotas.py trace.csv nvidia.com/gpu=3000 > quotas.yaml

A group's peak is the most that its jobs would use at once if none waited. The mins add up to the capacity, and
each max is the whole capacity. Resources that the capacity leaves out are not counted.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer
import yaml

from quota import ResourceList
from server.cli.flags import parse_resources, parse_source
from server.files.errors import InputError
from server.files.trace import TraceJob, read_trace


def peaks(jobs: Sequence[TraceJob], resource: str) -> Counter[str]:
    changes = Counter[tuple[int, str]]()
    for job in jobs:
        amount = job.total(resource)
        changes[job.submit, job.quota] += amount
        changes[job.submit + job.duration, job.quota] -= amount
    used, most = Counter[str](), Counter[str]()
    for (_, group), change in sorted(changes.items()):
        used[group] += change
        most[group] = max(most[group], used[group])
    return most


def apportion(total: int, weights: Mapping[str, int]) -> dict[str, int]:
    """Whole units in proportion. Those left by rounding go to the largest remainders, then by name."""
    whole = sum(weights.values())
    if not whole:
        return dict.fromkeys(weights, 0)
    shares = {name: total * weight // whole for name, weight in weights.items()}
    by_remainder = sorted(weights, key=lambda name: (-(total * weights[name] % whole), name))
    for name in by_remainder[: total - sum(shares.values())]:
        shares[name] += 1
    return shares


def quotas_for(jobs: Sequence[TraceJob], capacity: ResourceList) -> list[dict[str, object]]:
    mins = {resource: apportion(total, peaks(jobs, resource)) for resource, total in capacity.amounts.items()}
    return [
        {
            "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
            "kind": "ElasticQuota",
            "metadata": {"name": group},
            "spec": {
                "min": ResourceList.from_amounts({name: mins[name][group] for name in mins}).to_strings(),
                "max": capacity.to_strings(),
            },
        }
        for group in sorted({job.quota for job in jobs})
    ]


def main(
    trace: Annotated[str, typer.Argument(parser=parse_source, metavar="CSV")],
    capacity: Annotated[ResourceList, typer.Argument(parser=parse_resources, metavar="NAME=AMOUNT,...")],
) -> None:
    try:
        jobs = read_trace(trace)
    except InputError as error:
        sys.exit(f"error: {error}")
    yaml.safe_dump_all(quotas_for(jobs, capacity), sys.stdout, sort_keys=False)


if __name__ == "__main__":
    typer.run(main)
