"""A gang starts whole, or holds nothing."""

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang, GroupQuotaManager, InvalidError, Options, QuotaPod, Reason
from quota.elastic.model.placement import HostPort, Placement
from quota.objects.meta import Labels, OwnerReference
from tests.support.calls import calls_between_pauses
from tests.support.gang_world import GangWorld, nodes
from tests.support.inside import queue_of, turns
from tests.support.reclaim_world import group, node


def request_of(world, name):
    turns(world.manager)
    return world.manager.get_quota(name).request.amounts.get("gpu", 0)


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


def test_the_place_of_a_member_that_fails_at_once_is_kept():
    world = GangWorld(group("a"), nodes=nodes(2))
    members = world.gang("a", "train", 2, gpu=8)
    world.wait(0)
    for pod, name in zip(members, ("n0", "n1"), strict=True):
        world.put(replace(pod, node_name=name))
    world.delete(members[0])
    world.add("a", gpu=1)
    assert world.start() == {"train": 1}


def test_a_replacement_goes_before_older_pods_higher_priorities_and_guarantees():
    world = GangWorld(
        group("a"), group("b", 1), nodes=[*nodes(2, disk="ssd"), node("other", gpu=16)], reserve_after=0
    )
    where = Placement(node_selector=Labels(disk="ssd"))
    [lost, _] = world.gang("a", "train", 2, gpu=8, on=["n0", "n1"], placement=where)
    world.add("a", gpu=8, priority=100, placement=where)
    world.add("b", gpu=1, placement=where)
    world.gang("a", "train", 1, size=2, gpu=8, placement=where)
    world.delete(lost)
    assert world.start() == {"train": 2}


@pytest.mark.parametrize(
    ("replaced_after", "outcome"), [(89, {"train": 2}), (90, {"train": 1, "a": 1, "b": 1})]
)
def test_the_place_of_a_member_that_has_failed_is_kept_for_a_while(replaced_after, outcome):
    world = GangWorld(group("a", 8), group("b", 1), nodes=[*nodes(2, disk="ssd"), node("other", gpu=8)])
    where = Placement(node_selector=Labels(disk="ssd"))
    [failed, _] = world.gang("a", "train", 2, gpu=8, on=["n0", "n1"], placement=where)
    world.add("a", gpu=1, priority=9, placement=where)
    world.add("b", gpu=1, placement=where)
    world.start()
    world.delete(failed)
    world.wait(replaced_after)
    world.start()
    world.create(replace(failed, node_name=""))
    assert world.start() == outcome


def test_a_members_node_is_kept_although_the_scheduler_sees_it_end_first():
    world = GangWorld(group("a"), nodes=nodes(2))
    world.gang("a", "train", 2, gpu=8, on=["n0", "n1"])
    [small] = world.add("a", gpu=1)
    world.start()
    assert not world.manager.reserve(small, world.now).fits or world.manager.kept_nodes(small) == ["n0", "n1"]


def test_no_place_is_kept_once_all_members_have_gone():
    world = GangWorld(group("a"), nodes=nodes(2))
    world.gang("a", "train", 2, gpu=8, on=["n0", "n1"])
    world.add("a", 2, gpu=8)
    world.start()
    world.end("train")
    assert world.start() == {"a": 2}


def test_once_members_have_finished_a_replacement_starts_alone_and_nothing_is_taken_back():
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=10)
    finished, failed, _ = world.gang("a", "train", 3, gpu=8, on=["n0", "n1", "n2"])
    world.start()
    for pod in (finished, failed):
        world.delete(pod)
    world.unplaceable.add(world.create(replace(failed, node_name="")).uid)
    for _ in range(50):
        world.wait(10)
        assert world.take_back() is None
    world.unplaceable.clear()
    world.wait(1000)
    assert world.start() == {"train": 2}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("goes", [False, True])
def test_a_gang_is_taken_back_if_a_member_stays_terminating_and_is_never_replaced(restarts, goes):
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=100)
    stuck, *_ = world.gang("a", "train", 3, gpu=8, on=["n0", "n1", "n2"], grace_period=1e6)
    world.start()
    world.terminate(stuck)
    if restarts:
        world.restart()
    world.wait(0)
    world.wait(90)
    assert world.take_back() is None
    if goes:
        world.delete(stuck)
    world.wait(20)
    world.take_back()
    assert world.bound() == ({"train": 2} if goes else {})


def test_a_gang_is_not_taken_back_just_as_its_last_member_has_its_turn():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=10)
    [other] = world.add("a", gpu=8, on="n1")
    world.gang("a", "train", 2, gpu=8, on=["n0"])
    world.wait(0)
    world.wait(10)
    world.delete(other)
    assert (world.take_back(), world.start()) == (None, {"train": 2})


def test_a_member_that_passes_and_is_never_bound_does_not_put_off_taking_its_gang_back():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=100, hold_time=5)
    _, stuck = world.gang("a", "train", 2, gpu=8, on=["n0"])
    while not world.take_back():
        if stuck.uid in turns(world.manager):
            assert world.manager.reserve(stuck, world.now).fits
        world.wait(1)
        world.manager.end_holds(world.now)
    assert 100 <= world.now <= 110


def test_a_job_that_is_created_anew_does_not_inherit_the_back_off():
    world = GangWorld(group("a"), nodes=nodes(2))
    for owner, outcome in (("first", {}), ("first", {}), ("second", {"train": 2})):
        world.end("train")
        world.gang("a", "train", 2, gpu=8, owner=OwnerReference(kind="Job", uid=owner))
        if not world.state.gang_review.clocks.failures:
            queue_of(world.manager).turns.backoffs.begin_for_gang("train")
        assert world.start() == outcome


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


def test_a_gang_whose_member_misses_its_turn_backs_off_whole_and_is_taken_back():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=300)
    _, stuck = world.gang("a", "train", 2, gpu=8)
    world.unplaceable.add(stuck.uid)
    assert world.start() == {"train": 1}
    while not (plan := world.take_back()):
        world.wait(1)
    assert (world.now, len(plan.victims), world.bound()) == (301, 1, {})
    world.unplaceable.clear()
    world.wait(29)
    assert "backs off" in world.ask(stuck).message
    for _ in range(200):
        world.wait(5)
        world.start()
    assert world.bound() == {"train": 2}


def test_after_a_restart_a_partly_bound_gang_is_completed_or_soon_taken_back():
    for intruders, outcome in ((0, {"train": 3}), (1, {"b": 1})):
        world = GangWorld(group("a"), group("b"), nodes=nodes(3))
        world.gang("a", "train", 3, gpu=8, on=["n0"])
        world.add("b", intruders, gpu=1, on="n1")
        world.now += 5000
        world.restart()
        world.start()
        world.wait(59)
        assert world.take_back() is None
        world.wait(1)
        world.take_back()
        assert world.bound() == outcome


def test_the_rest_of_a_gang_runs_on_when_members_have_finished_or_its_size_cannot_be_told():
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=10)
    world.gang("a", "finishing", 1, size=4, gpu=8, on=["n0"])
    for place in ("n1", ""):
        world.add("a", gpu=8, on=place, gang=Gang("unread", 4, problem="PodGroups are forbidden"))
    for _ in range(3):
        world.wait(100)
        assert world.take_back() is None


def test_a_running_gang_that_is_scaled_up_runs_on_and_grows_as_it_can():
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=10)
    running = world.gang("a", "ray", 2, gpu=8, on=["n0", "n1"])
    world.wait(1)
    for pod in running:
        world.put(replace(pod, gang=Gang("ray", 5)))
    world.gang("a", "ray", 3, size=5, gpu=8)
    assert world.start() == {"ray": 3}
    world.wait(100)
    assert world.take_back() is None


def test_a_disruption_budget_keeps_all_of_a_partly_bound_gang_or_none():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=10)
    world.gang("a", "train", 3, gpu=8, on=["n0", "n1"])
    world.wait(0)
    world.wait(10)
    world.budgets["a"] = 1
    assert world.take_back() is None
    world.budgets["a"] = 2
    assert len(world.take_back().victims) == 2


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


def members(name, count, size=None):
    gang = Gang(name, size or count)
    return [QuotaPod(f"{name}-{n}", quota="a", requests=ResourceList(gpu=2), gang=gang) for n in range(count)]


@pytest.fixture(params=[{}, {"queue": True}, {"backfill": True}], ids=str)
def manager(request):
    made = GroupQuotaManager(Options(**request.param))
    made.set_capacity(ResourceList(gpu=10))
    made.apply_quota(group("a", 0, 10))
    return made


def test_a_gang_is_reserved_in_one_call_all_or_none(manager):
    assert manager.reserve_gang(members("x", 3), now=0).fits
    assert manager.reserve_gang(members("x", 3), now=20).fits
    refusal = manager.reserve_gang(members("y", 3), now=20)
    assert refusal.message == "quota group a would exceed its max for gpu (10) with all of gang y"
    assert manager.reserve_gang(members("z", 1, size=2)).reason is Reason.INCOMPLETE_GANG
    assert manager.get_quota("a").request == manager.get_quota("a").used == ResourceList(gpu=6)
    assert (len(manager.expire_holds(49)), len(manager.expire_holds(50))) == (0, 3)


def test_members_that_ask_one_by_one_pass_together_too(manager):
    first, second = members("x", 3), members("y", 3)
    assert manager.reserve(first[0]).reason is Reason.INCOMPLETE_GANG
    for pod in (*first, *second):
        manager.apply_pod(pod)
    assert [manager.reserve(pod).fits for pair in zip(first, second, strict=True) for pod in pair] == [
        True,
        False,
    ] * 3


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([], "must all name one gang"),
        ([*members("x", 1), *members("y", 1)], "must all name one gang"),
        ([replace(members("x", 1)[0], gang=None)], "must all name one gang"),
        (members("x", 1) * 2, "given twice"),
        (members("x", 3, size=2), "not the gang's minimum"),
        (members("x", 2, size=-1), "cannot be negative"),
    ],
)
def test_a_bad_call_for_a_gang_changes_nothing(manager, pods, cause):
    with pytest.raises(InvalidError, match=cause):
        manager.reserve_gang(pods)
    assert manager.get_quota("a").request.is_zero()
