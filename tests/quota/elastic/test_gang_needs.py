"""The sentence that says what a gang needs of the nodes."""

import pytest

from quota.elastic import Gang
from quota.elastic.admission.gang_needs import gang_needs
from quota.elastic.model.workload import GangWorkload, Workload
from quota.objects.meta import Labels
from quota.steps import finish
from tests.support.reclaim_world import World, group, node


def sentence(world, count, topology="", domain=None, **requests):
    pods = world.add("a", count, gang=Gang("job", count, topology), **requests)
    members = [Workload.of(world.state.pods.infos[pod.uid]) for pod in pods]
    gang = GangWorkload.of_members("job", members, [], (topology, domain), 0, 0)
    return finish(gang_needs(world.state, gang)).sentence


def racks(*used):
    """Two 8-GPU nodes to a rack, with so many GPUs in use on each."""
    nodes = [node(f"n{n}", Labels(rack=f"r{n // 2}"), gpu=8, cpu=64) for n in range(len(used))]
    world = World(group("a"), group("b"), nodes=nodes)
    for each, gpu in zip(nodes, used, strict=True):
        world.add("b", bool(gpu), gpu=gpu, on=each.name)
    return world


@pytest.mark.parametrize(
    ("used", "count", "gpu", "said"),
    [
        ((8, 8, 0, 0), 4, 8, "needs 32 gpu on 4 nodes; 16 are free"),
        ((8, 8, 8, 7), 4, 4, "needs 16 gpu on 2 nodes; 1 is free"),
        ((8, 8), 2, 2, "needs 4 gpu on 1 node; none is free"),
        ((1, 1, 1, 0), 2, 8, "needs 16 gpu on 2 nodes; 29 are free, but there is room for 1 of its 2 pods"),
        ((0, 0), 3, 8, "needs 24 gpu for 3 pods; 16 are free"),
    ],
)
def test_it_names_the_scarcest_resource_the_nodes_and_what_is_free(used, count, gpu, said):
    assert sentence(racks(*used), count, gpu=gpu, cpu=1) == said


def test_with_a_topology_key_it_speaks_of_the_domain_with_the_most_room():
    assert sentence(racks(1, 1, 8, 0, 8, 8), 2, "rack", gpu=8) == (
        "needs 16 gpu on 2 nodes with one value of rack; in rack=r1, which has the most room, 8 are free"
    )


def test_a_gang_that_has_started_keeps_to_its_domain():
    assert sentence(racks(8, 6, 0, 0), 1, "rack", ("rack", "r0"), gpu=8) == (
        "needs 8 gpu on 1 node with one value of rack; in rack=r0, where it has started, 2 are free"
    )


def test_a_topology_key_that_no_node_has_is_named():
    assert sentence(racks(0, 0), 2, "zone", gpu=8) == (
        "needs 16 gpu for 2 pods with one value of zone; no node that accepts its pods has that label"
    )


def test_without_nodes_it_speaks_of_the_pool():
    world = World(group("a"), capacity={"gpu": 8})
    world.add("a", gpu=3, on="pool")
    assert sentence(world, 4, gpu=2) == "needs 8 gpu for 4 pods; 5 are free"
