"""A driver takes quota for the pods that it will create."""

import pytest

from quota import ResourceList
from quota.elastic import Gang
from tests.support.gang_world import GangWorld, nodes, request_of
from tests.support.reclaim_world import group


def driver(name, later=2):
    return Gang(name, 1, later_requests=ResourceList(gpu=later), role="driver", role_size=1)


def test_drivers_that_declare_their_later_pods_run_one_at_a_time():
    world = GangWorld(group("a", 0, 3), nodes=nodes(1))
    for name in "xyz":
        world.wait(1)
        world.add("a", gpu=1, gang=driver(name))
    for name in "xyz":
        assert world.start() == {name: 1}
        assert world.manager.get_quota("a").used == ResourceList(gpu=3)
        world.add("a", 3, gpu=1, gang=Gang(name))
        assert world.start() == {name: 3}
        assert world.manager.get_quota("a").used == ResourceList(gpu=3)
        world.end(name)


def test_what_a_driver_sets_aside_ends_once_it_has_been_used_or_nothing_comes():
    world = GangWorld(group("a", 0, 8), nodes=nodes(1), start_timeout=100)
    world.add("a", gpu=1, gang=driver("x", later=4))
    [executor] = world.add("a", gpu=3, gang=Gang("x"))
    world.start()
    world.delete(executor)
    assert request_of(world, "a") == 2
    world.wait(100)
    assert request_of(world, "a") == 1


@pytest.mark.parametrize("other", [{"quota": "b"}, {"quota": "a", "non_preemptible": True}])
def test_a_driver_covers_no_pod_that_has_a_limit_of_its_own(other):
    world = GangWorld(group("a", 4, 100), group("b", 0, 4), nodes=nodes(3))
    world.add("a", gpu=1, gang=driver("x", later=16))
    world.start()
    world.add(count=4, gpu=4, gang=Gang("x"), **other)
    assert world.start() == {"x": 2}


def test_a_restart_sets_nothing_aside_for_an_old_driver():
    world = GangWorld(group("a"), nodes=nodes(1))
    world.add("a", gpu=1, gang=driver("x"), on="n0")
    world.add("a", gpu=99, gang=Gang("x"))
    world.now += 600
    world.restart()
    assert request_of(world, "a") == 1


def test_a_restart_sets_nothing_aside_past_a_max():
    world = GangWorld(group("a", 0, 3), nodes=nodes(1))
    world.add("a", gpu=1, gang=driver("x"), on="n0")
    world.add("a", gpu=2, on="n0")
    world.restart()
    assert request_of(world, "a") == 3
