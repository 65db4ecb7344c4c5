"""How many pods wait in each group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from quota.elastic.engine import PodView
from quota.steps import Steps, in_slices


def count_by_group(pods: Sequence[PodView]) -> Steps[Counter[str]]:
    counts = Counter[str]()
    for some in in_slices(pods):
        yield
        counts.update([each.group for each in some])
    return counts
