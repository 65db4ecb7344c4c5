"""Print examples/trace.csv: a generated day on the sixteen GPUs of examples/quotas.yaml.

Vision starts a sweep at midnight that is far larger than its guarantee. Speech runs three batches in the day
and serving peaks in the evening, both within theirs. Fixed quotas leave GPUs idle; elastic ones lend them to
the sweep, for which the others then wait; reclaim gets them back at once, at the cost of the evicted runs.
"""

from __future__ import annotations

import csv
import random
import sys
from collections.abc import Iterator

HOUR = 3600
CORES_A_GPU = {"serving": 8, "speech": 8, "vision": 4}


def jobs(rng: random.Random) -> Iterator[tuple[str, str, int, int, int]]:
    """Each as its name, group, submission, duration and GPUs."""

    def hours(least: float, most: float) -> int:
        return 60 * round(60 * (least + (most - least) * rng.random()))

    yield "api", "serving", 0, 24 * HOUR, 2
    for number in range(24):
        yield f"sweep-{number}", "vision", hours(0, 0.5) if number else 0, hours(3.5, 5), 2
    for number in range(18):
        begins = 6 + 4 * (number // 6)
        yield f"tune-{number}", "speech", hours(begins, begins + 0.5), hours(1, 2), 1
    for number in range(2):
        yield f"api-peak-{number}", "serving", hours(16, 17), hours(4, 5), 1


def main() -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["name", "quota", "submit", "duration", "cpu", "nvidia.com/gpu"])
    for name, group, submit, duration, gpus in sorted(jobs(random.Random(1)), key=lambda job: job[2]):
        writer.writerow([name, group, submit, duration, CORES_A_GPU[group] * gpus, gpus])


if __name__ == "__main__":
    main()
