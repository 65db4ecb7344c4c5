"""The benchmark's figures mean something only while its load is contended."""

import pytest

from bench.engine import measure
from bench.load import Shape, contended

SHAPES = [Shape(fanouts, scaled) for fanouts in ((100,), (4, 4, 4)) for scaled in (False, True)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_groups_are_full_and_mins_are_scaled_where_the_shape_says_so(shape):
    load = contended(shape)
    manager = load.start()
    leaves = [manager.get_quota(spec.name) for spec in load.specs if not spec.is_parent]
    assert not any(manager.pre_filter(pod).fits for pod in load.pods if not pod.node_name)
    for resource, capacity in load.capacity.amounts.items():
        demand = sum(leaf.request.amounts[resource] for leaf in leaves)
        scaled = [leaf for leaf in leaves if leaf.auto_scale_min[resource] < leaf.min[resource]]
        between = [
            leaf for leaf in leaves if leaf.min[resource] < leaf.runtime[resource] < leaf.max[resource]
        ]
        assert demand / capacity == pytest.approx(1.5, 0.01)
        assert len(scaled if shape.scaled else between) > 0.75 * len(leaves)


def test_the_benchmark_sees_both_verdicts():
    [figure] = measure([Shape((100,))], cycles=200, runs=1)
    assert 0 < figure.granted < 0.5
