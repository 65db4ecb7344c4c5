"""Untidy clusters under a real kube-scheduler and controller manager, judged by the same checker as the played ones.

FAIRWEIR_TEST_REAL_CLUSTERS=36 runs more of them.
"""

import itertools
import os
from functools import cache

import pytest

from tests.support.played_cluster import play
from tests.support.real_cluster import RealCluster
from tests.support.untidy_clusters import untidy_cluster

CLUSTERS = int(os.environ.get("FAIRWEIR_TEST_REAL_CLUSTERS", "3"))


@cache
def evictions(seed, gangs):
    return sum(each[1] == "evicted" for each in play(seed, gangs).log)


def contended(number, gangs):
    """The seed of that one among the clusters in which, when they are played, reclaim evicts at least three pods."""
    seeds = (seed for seed in itertools.count() if evictions(seed, gangs) >= 3)
    return next(itertools.islice(seeds, number, None))


@pytest.mark.parametrize(
    ("number", "gangs"), [*((n, False) for n in range(CLUSTERS)), *((n, True) for n in range(CLUSTERS // 3))]
)
def test_the_invariants_hold(cluster, stack, number, gangs, record_property):
    played = RealCluster(untidy_cluster(seed := contended(number, gangs), gangs), cluster, stack).play()
    record_property(
        "checked", {"seed": seed, "evicted": len(played.sidecar.logged("evicted")), **played.checker.checked}
    )
    assert played.checker.checked["Whole" if gangs else "Ceiling"]
