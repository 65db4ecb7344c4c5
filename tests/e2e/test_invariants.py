"""Untidy clusters under a real kube-scheduler and controller manager, judged by the same checker as the played ones.

FAIRWEIR_TEST_REAL_CLUSTERS=36 runs more of them.
"""

import itertools
import os

import pytest

from tests.support.played_cluster import play
from tests.support.real_cluster import RealCluster
from tests.support.untidy_clusters import untidy_cluster


def contended(number):
    """The seed of that one among the clusters in which, when they are played, reclaim evicts at least three pods."""
    seeds = (seed for seed in itertools.count() if sum(each[1] == "evicted" for each in play(seed).log) >= 3)
    return next(itertools.islice(seeds, number, None))


@pytest.mark.parametrize("number", range(int(os.environ.get("FAIRWEIR_TEST_REAL_CLUSTERS", "3"))))
def test_the_invariants_hold(cluster, stack, number, record_property):
    played = RealCluster(untidy_cluster(seed := contended(number)), cluster, stack).play()
    record_property(
        "checked", {"seed": seed, "evicted": len(played.sidecar.logged("evicted")), **played.checker.checked}
    )
    assert played.checker.checked["Ceiling"]
