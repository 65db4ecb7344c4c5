"""A gang starts whole, or holds nothing."""

import pytest

from quota.elastic import Gang, Reason
from quota.elastic.model.placement import HostPort, Placement
from quota.objects.meta import Labels
from tests.support.calls import calls_between_pauses
from tests.support.gang_world import GangWorld, nodes, request_of
from tests.support.inside import queue_of, turns
from tests.support.reclaim_world import group, node


@pytest.mark.parametrize("seed", range(4))
def test_of_two_gangs_whose_pods_are_interleaved_one_starts_whole(seed):
    world = GangWorld(group("a"), nodes=nodes(3, gpu=2), seed=seed)
    for _ in range(4):
        for name in ("first", "second"):
            world.gang("a", name, 1, size=4, gpu=1)
            world.start()
    assert world.start() == {"first": 4}
    world.end("first")
    assert world.start() == {"second": 4}


def test_two_teams_whose_gangs_each_need_the_whole_cluster_run_one_after_the_other():
    world = GangWorld(group("a", 16), group("b", 16), nodes=nodes(4), backfill=True)
    world.gang("a", "first", 4, gpu=8)
    world.gang("b", "second", 4, gpu=8)
    world.settle(until=1000)
    assert (world.start(), world.evicted) == ({"first": 4}, [])
    world.end("first")
    assert world.start() == {"second": 4}


def test_linked_gangs_start_together():
    world = GangWorld(group("a"), nodes=nodes(1, gpu=6))
    for role in ("first", "second"):
        for job in "xy":
            world.add("a", gpu=3, gang=Gang(job, role=role, role_size=1, roles=("first", "second")))
            world.wait(1)
            world.start()
    assert world.bound() == {"x": 2}


def test_quota_is_not_enough_if_the_members_cannot_all_be_placed():
    world = GangWorld(group("a"), group("b"), nodes=nodes(4))
    [small] = world.add("b", gpu=1, on="n2")
    world.add("b", gpu=1, on="n3")
    [member, *_] = world.gang("a", "train", 3, gpu=8)
    assert world.start() == {"b": 2}
    assert (decision := world.ask(member)).reason is Reason.GANG_NO_ROOM
    assert (
        decision.message == "gang train has no room: it waits until there is room for all of its pods at once"
    )
    world.delete(small)
    assert world.start() == {"b": 1, "train": 3}


@pytest.mark.parametrize("seed", range(6))
def test_unequal_members_are_steered_so_that_all_fit(seed):
    world = GangWorld(group("a"), nodes=nodes(2), seed=seed)
    for gpus in (4, 4, 8):
        world.gang("a", "train", 1, size=3, gpu=gpus)
    assert world.start() == {"train": 3}


def test_a_member_that_few_nodes_accept_gets_one_of_them():
    world = GangWorld(group("a"), nodes=[*nodes(1, prefix="fast", disk="ssd"), *nodes(1)])
    world.gang("a", "train", 1, size=2, gpu=8)
    world.gang("a", "train", 1, size=2, gpu=1, placement=Placement(node_selector=Labels(disk="ssd")))
    assert world.start() == {"train": 2}


def test_members_with_a_host_port_get_a_node_each():
    world, port = GangWorld(group("a"), nodes=nodes(3)), Placement(host_ports=(HostPort(port=29500),))
    world.gang("a", "train", 3, gpu=1, placement=port)
    assert sorted(turns(world.manager).values()) == ["n0", "n1", "n2"]


def test_the_planned_nodes_are_kept_even_from_a_pod_of_higher_priority_within_its_min():
    world = GangWorld(group("a"), group("b", 1), nodes=[*nodes(4), node("small", gpu=1)])
    world.gang("a", "train", 4, gpu=8)
    world.wait(0)
    first, second = world.add("b", 2, gpu=1, priority=100)
    assert world.manager.reserve(first, world.now).fits
    assert world.manager.kept_nodes(first) == ["n0", "n1", "n2", "n3"]
    assert not world.ask(second).fits
    assert world.start() == {"train": 4, "b": 1}


def test_a_turn_moves_to_a_node_that_the_scheduler_offers():
    world = GangWorld(group("a"), nodes=nodes(3))
    one, other = (each.uid for each in world.gang("a", "train", 2, gpu=8))
    assert turns(world.manager) == {one: "n0", other: "n1"}
    assert world.manager.steer(one, ["n2"]) == "n2"
    assert world.manager.steer(one, ["n1"]) == "n1"
    assert world.manager.steer(one, ["gone"]) == "n1"
    assert turns(world.manager) == {one: "n1", other: "n2"}


CAUSES = {
    "is not ready to start: fewer than its 3 pods exist": lambda world: None,
    "is invalid: its pods are in different quota groups": lambda world: world.gang(
        "b", "g", 1, size=3, gpu=1
    ),
    "is invalid: its pods state different sizes": lambda world: world.gang("a", "g", 1, size=2, gpu=1),
    "is invalid: no PodGroup": lambda world: world.add("a", gpu=1, gang=Gang("g", problem="no PodGroup")),
    "could not start even alone": lambda world: world.gang("a", "g", 1, size=3, gpu=9),
    "could not hold all of its pods": lambda world: world.gang("a", "g", 1, size=3, gpu=5),
    "can never fit gang g: it would exceed its max for gpu (16)": lambda world: world.gang(
        "a", "g", 1, size=3, gpu=8
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_gang_that_cannot_start_takes_no_share_holds_up_nobody_and_says_why(cause):
    world = GangWorld(group("a", 0, 16), group("b"), nodes=nodes(2), reserve_after=0)
    [member, _] = world.gang("a", "g", 2, size=3, gpu=5, priority=10)
    CAUSES[cause](world)
    assert cause in world.ask(member).message
    assert request_of(world, "a") == 0
    world.add("a", gpu=8)
    assert world.start() == {"a": 1}


def test_a_gang_becomes_demand_when_a_node_comes_that_lets_it_fit():
    world = GangWorld(group("a"), nodes=nodes(1))
    world.gang("a", "train", 2, gpu=8)
    assert request_of(world, "a") == 0
    world.nodes["new"] = node("new", gpu=8)
    world.state.put_node("new", world.nodes["new"])
    assert world.start() == {"train": 2}


def test_members_beyond_the_minimum_are_ordinary_pods():
    world = GangWorld(group("a"), nodes=nodes(3))
    world.gang("a", "elastic", 5, size=2, gpu=8)
    assert (len(turns(world.manager)), request_of(world, "a")) == (2, 40)
    assert (world.start(), request_of(world, "a")) == ({"elastic": 3}, 40)


def test_the_minimum_has_each_role():
    world = GangWorld(group("a"), nodes=nodes(2))
    workers = world.add("a", 3, gpu=8, gang=Gang("ray", 2, roles=("head",)))
    assert world.ask(workers[0]).message.endswith("too few of its pods of head exist")
    world.wait(1)
    [head] = world.add("a", gpu=8, gang=Gang("ray", 2, role="head", roles=("head",)))
    assert (world.start(), bool(world.pods[head.uid].node_name)) == ({"ray": 2}, True)


def test_the_non_preemptible_members_must_be_within_the_min_and_the_others_may_borrow():
    world = GangWorld(group("a", 2), nodes=nodes(2))
    for name in "xy":
        world.gang("a", name, 1, size=2, gpu=2, non_preemptible=True)
        [worker] = world.gang("a", name, 1, size=2, gpu=4)
    assert (world.start(), world.ask(worker).reason) == ({"x": 2}, Reason.OVER_MIN)


def racks():
    return [
        *nodes(3, prefix="big", rack="big"),
        *nodes(2, prefix="small", rack="small"),
        *nodes(4, prefix="no"),
    ]


def test_a_topology_key_keeps_a_gang_in_the_smallest_domain_that_holds_it_and_its_surplus_too():
    world = GangWorld(group("a"), nodes=racks())
    world.gang("a", "train", 3, size=2, gpu=8, topology="rack")
    world.start()
    assert sorted(pod.node_name for pod in world.members("train")) == ["", "small0", "small1"]
    [member, *_] = world.gang("a", "large", 4, gpu=8, topology="rack")
    assert "the nodes with one value of rack could not hold" in world.ask(member).message


@pytest.mark.parametrize(
    ("sizes", "members"),
    [
        ([{"gpu": 8}, {"gpu": 8}, {"gpu": 4}], [{"gpu": 8}, {"gpu": 4}, {"gpu": 8}]),
        ([{"cpu": 4}, {"gpu": 8}], [{"cpu": 4}, {"gpu": 8}]),
    ],
)
def test_unequal_members_fit_a_domain_of_unequal_nodes(sizes, members):
    rack = [node(f"n{number}", {"rack": "r"}, **size) for number, size in enumerate(sizes)]
    world = GangWorld(group("a"), nodes=[*rack, *nodes(1, prefix="other", rack="other")])
    for requests in members:
        world.gang("a", "train", 1, size=len(members), topology="rack", **requests)
    assert world.start() == {"train": len(members)}


def test_a_replacement_stays_in_its_gangs_domain():
    world = GangWorld(group("a"), nodes=racks())
    world.gang("a", "train", 2, gpu=8, on=["small1"], topology="rack")
    assert list(turns(world.manager).values()) == ["small0"]


def test_a_gang_at_the_head_drains_all_the_nodes_that_it_needs_and_no_other():
    world = GangWorld(group("a", 16), group("b"), nodes=nodes(3, gpu=8), reserve_after=10, backfill=True)
    running = [pod for name in ("n0", "n1", "n2") for pod in world.add("b", 2, gpu=4, on=name)]
    world.gang("a", "train", 2, gpu=8)
    world.add("b", 20, gpu=4)
    world.wait(10)
    for pod in running[::2]:
        world.delete(pod)
        world.start()
    assert world.bound() == {"b": 4}
    for pod in running[1::2]:
        world.delete(pod)
        world.start()
    assert world.bound() == {"b": 2, "train": 2}


def test_a_gang_is_in_the_queue_again_once_a_daemon_set_has_left_room_for_it():
    world = GangWorld(group("a"), nodes=nodes(2))
    [daemon] = world.add("a", gpu=1, on="n0", evictable=False)
    [member, _] = world.gang("a", "train", 2, gpu=8)
    assert world.ask(member).reason is Reason.GANG_TOO_LARGE
    world.delete(daemon)
    assert world.start() == {"train": 2}


def test_a_review_that_its_caller_gives_up_is_finished_by_the_next():
    world = GangWorld(group("a"), nodes=nodes(4))
    world.gang("a", "train", 32, gpu=1)
    steps = world.manager.view.review_gangs()
    next(steps)
    steps.close()
    assert world.start() == {"train": 32}


def test_a_gang_that_no_node_can_hold_costs_the_same_among_ten_times_the_nodes():
    def calls(count):
        world = GangWorld(
            group("a"), nodes=[node(f"n{n}", {"host": str(n)}, gpu=8, cpu=64) for n in range(count)]
        )
        world.wait(0)
        for cpu in range(1, 10):
            world.add("a", gpu=1, cpu=cpu, gang=Gang("train", 9, "host"))
        return max(calls_between_pauses(queue_of(world.manager).run())[0])

    assert calls(500) < 3 * calls(50)


def test_when_one_member_loses_its_node_none_of_the_others_passes():
    world = GangWorld(group("a"), nodes=nodes(2))
    world.gang("a", "train", 2, gpu=8)
    assert len(turns(world.manager)) == 2
    world.add("a", gpu=1, on="n1")
    assert world.start() == {"a": 1}


def test_without_check_parent_a_gang_passes_an_ancestors_max_as_a_pod_does():
    specs = group("org", 0, 8, is_parent=True), group("a", 0, 8, parent="org"), group("b", 0, 8, parent="org")
    world = GangWorld(*specs, nodes=nodes(2), check_parent=False)
    world.add("b", gpu=8, on="n0")
    world.gang("a", "train", 2, gpu=2)
    assert world.start() == {"b": 1, "train": 2}


def test_a_gang_whose_turns_never_stand_backs_off_and_the_pass_ends(monkeypatch):
    monkeypatch.setattr("quota.elastic.queue.admission_pass.still_stands", lambda *_: False)
    world = GangWorld(group("a"), nodes=nodes(2))
    [member, _] = world.gang("a", "train", 2, gpu=2)
    assert ("backs off" in world.ask(member).message, world.manager.unsettled_passes) == (True, 1)
