"""Who goes next: within a group, between groups, and once a pod has begun to reserve."""

import math

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, GroupQuotaManager, Options, QuotaPod, Reason
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels
from tests.support.inside import queue_of, round_steps, turns
from tests.support.reclaim_world import group, node
from tests.support.untidy import QueueWorld


def world_of(*specs, nodes=None, **options):
    world = QueueWorld(*specs, nodes=nodes or [node("n", gpu=8)], **options)
    world.recreates = False
    return world


def submit(world, quota, count=1, **more):
    """A second later than the last."""
    world.advance(world.now + 1)
    world.expire(world.now)
    return world.add(quota, count, **more)


def on(model):
    return Placement(node_selector=Labels(model=model))


def started(world):
    """Whoever the filter lets through, tried in any order."""
    before = set(world.has_run)
    while world.schedule():
        pass
    return world.has_run - before


def test_freed_quota_goes_to_the_highest_priority_and_then_to_the_oldest():
    world = world_of(group("a", 0, 1))
    [running] = submit(world, "a", gpu=1, on="n")
    old, young, urgent = (submit(world, "a", gpu=1, priority=priority)[0] for priority in (0, 0, 5))
    for expected in (urgent, old, young):
        world.delete(running)
        assert started(world) == {expected.uid}
        running = world.pods[expected.uid]


@pytest.mark.parametrize(
    ("server", "parent", "own", "passes"),
    [
        (600, None, 0, False),
        (600, 0, None, False),
        (0, None, math.inf, True),
        (0, 0, 60, True),
        (0, None, None, False),
    ],
)
def test_a_group_has_its_own_reserve_after_or_else_its_parents_or_the_servers(server, parent, own, passes):
    top = group("top", 0, 4, is_parent=True, reserve_after=parent)
    world = world_of(top, group("a", 0, 4, parent="top", reserve_after=own), reserve_after=server)
    submit(world, "a", gpu=1, on="n")
    submit(world, "a", gpu=4)
    [small] = submit(world, "a", gpu=1)
    assert started(world) == ({small.uid} if passes else set())


def test_an_edit_of_a_parents_reserve_after_takes_effect_at_once_both_ways():
    def top(seconds):
        return group("top", 0, 4, is_parent=True, reserve_after=seconds)

    world = world_of(top(0), group("a", 0, 4, parent="top"))
    submit(world, "a", gpu=1, on="n")
    submit(world, "a", gpu=4)
    [small] = submit(world, "a", gpu=1)
    for seconds, expected in ((0, []), (math.inf, [small.uid]), (0, [])):
        world.manager.apply_quota(top(seconds))
        world.run_pass()
        assert list(turns(world.manager)) == expected


def test_a_refusal_for_the_queue_has_no_live_figures():
    world, messages = world_of(group("a", 0, 4)), set()
    for running in (1, 2):
        submit(world, "a", gpu=1, on="n")
        submit(world, "a", gpu=1, count=4 - running, priority=5)
        decision = world.manager.pre_filter(submit(world, "a", gpu=1)[0])
        assert decision.reason is Reason.QUEUED
        messages.add(decision.message)
    assert len(messages) == 1


def test_between_groups_a_guarantee_goes_before_a_share_and_a_share_before_backfill():
    """One GPU at a time comes free on the only node that the three can use. Priority does not cross tiers."""
    nodes = [node("n", Labels(model="x"), gpu=3), node("other", gpu=9)]
    world = world_of(
        group("owner", 1), group("sharer"), group("big"), group("filler"), nodes=nodes, backfill=True
    )
    fillers = submit(world, "filler", 3, gpu=1, on="n")
    submit(world, "big", 8, gpu=1, on="other")
    submit(world, "filler", 20, gpu=9)
    [backfill] = submit(world, "big", gpu=1, priority=9, placement=on("x"))
    [share] = submit(world, "sharer", gpu=1, priority=5, placement=on("x"))
    [guarantee] = submit(world, "owner", gpu=1, placement=on("x"))
    for filler, expected in zip(fillers, (guarantee, share, backfill), strict=True):
        world.delete(filler)
        assert started(world) == {expected.uid}


@pytest.mark.parametrize(("priority", "reserve_after", "passed_by"), [(5, 600, 0), (0, 0, 0), (0, 7, 3)])
def test_a_large_pod_is_passed_only_until_it_reserves(priority, reserve_after, passed_by):
    """Case Q2. Every two seconds a small pod ends, and another comes."""
    world = world_of(group("a", 0, 4), reserve_after=reserve_after)
    submit(world, "a", 4, gpu=1, on="n")
    [large] = submit(world, "a", gpu=4, priority=priority)
    ended = 0
    while large.uid not in world.has_run and ended < 20:
        world.advance(world.now + 1)
        submit(world, "a", gpu=1)
        world.delete(world.running("a")[0])
        ended += 1
        started(world)
    assert (ended, len(world.has_run)) == (passed_by + 4, passed_by + 1)


def test_with_no_time_to_reserve_after_a_large_pod_is_always_passed():
    world = world_of(group("a", 0, 4), reserve_after=math.inf)
    submit(world, "a", 3, gpu=1, on="n")
    submit(world, "a", gpu=4)
    world.advance(1e9)
    [small] = submit(world, "a", gpu=1)
    assert started(world) == {small.uid}


@pytest.mark.parametrize("hopeless", [{"gpu": 5}, {"gpu": 2, "placement": on("none")}, {"gpu": 1, "cpu": 99}])
def test_a_pod_that_could_not_fit_if_all_others_ended_reserves_nothing(hopeless):
    world = world_of(group("a", 0, 4), nodes=[node("n", gpu=8, cpu=8)], reserve_after=0)
    submit(world, "a", 3, gpu=1, on="n")
    submit(world, "a", priority=9, **hopeless)
    [small] = submit(world, "a", gpu=1)
    assert started(world) == {small.uid}


def test_a_pod_that_cannot_fit_beside_its_groups_daemon_set_reserves_nothing():
    world = world_of(group("a", 0, 4), reserve_after=0)
    submit(world, "a", gpu=1, on="n", evictable=False)
    submit(world, "a", gpu=4)
    [small] = submit(world, "a", gpu=1)
    assert started(world) == {small.uid}


def wait(world, seconds):
    turns(world.manager)
    world.advance(world.now + seconds)
    world.expire(world.now)


@pytest.mark.parametrize(("owner", "most"), [("a", 4), ("b", 8)], ids=["in its quota", "on its only node"])
def test_a_head_gives_way_to_a_service_that_does_not_end_and_reserves_again_once_it_has(owner, most):
    nodes = [node("n", Labels(model="x"), gpu=4), node("other", gpu=8)]
    world = world_of(group("a", 0, most), group("b"), nodes=nodes, reserve_after=100)
    [service] = submit(world, owner, gpu=1, on="n", ends_by_itself=False)
    [large, _] = submit(world, "a", 2, gpu=4, priority=5, placement=on("x"))
    wait(world, 100)
    [small] = submit(world, "a", gpu=1, placement=on("x"))
    assert not started(world)
    wait(world, 100)
    assert started(world) == {small.uid}

    world.delete(service)
    submit(world, "a", gpu=1, placement=on("x"))
    assert not started(world)
    world.delete(small)
    assert started(world) == {large.uid}


@pytest.mark.parametrize(("ends_by_itself", "gap"), [(True, 86400), (False, 599)])
def test_a_head_waits_for_jobs_however_long_they_take_and_for_services_while_they_keep_ending(
    ends_by_itself, gap
):
    world = world_of(group("a", 0, 4))
    running = submit(world, "a", 4, gpu=1, on="n", ends_by_itself=ends_by_itself)
    [large], _ = submit(world, "a", gpu=4, priority=5), submit(world, "a", 4, gpu=1)
    for pod in running:
        assert not started(world)
        wait(world, gap)
        assert not started(world)
        world.delete(pod)
    assert started(world) == {large.uid}


def test_a_head_drains_a_node_with_jobs_rather_than_an_emptier_one_with_a_service():
    world = world_of(group("a"), group("b"), nodes=[node("n1", gpu=4), node("n2", gpu=4)], reserve_after=0)
    submit(world, "b", gpu=1, on="n1", ends_by_itself=False)
    submit(world, "b", 3, gpu=1, on="n2")
    [large] = submit(world, "a", gpu=4)
    turns(world.manager)
    assert world.state.reservations.by_uid[large.uid].node == "n2"


def fragmented(**options):
    """Group b fills two nodes but for one GPU on each and two on a third, and a's pod needs a whole node."""
    nodes = [node("n1", gpu=4), node("n2", gpu=4), node("small", gpu=2)]
    world = world_of(group("a"), group("b"), nodes=nodes, reserve_after=0, **options)
    on_n1, on_n2 = submit(world, "b", 2, gpu=1, on="n1"), submit(world, "b", 3, gpu=1, on="n2")
    return world, submit(world, "a", gpu=4)[0], on_n1, on_n2


def test_a_head_drains_the_node_that_lacks_the_least_and_leaves_the_others_in_use():
    world, large, on_n1, _ = fragmented(backfill=True)
    newcomers = submit(world, "b", 6, gpu=1)
    assert len(started(world)) == 3
    assert sorted(world.pods[pod.uid].node_name for pod in newcomers) == ["", "", "", "n2", "small", "small"]
    for pod in on_n1:
        world.delete(pod)
    assert started(world) == {large.uid}


def test_a_head_whose_node_does_not_drain_tries_another():
    world, large, _, on_n2 = fragmented()
    turns(world.manager)
    world.advance(world.manager.next_deadline())
    world.expire(world.now)
    for pod in on_n2:
        world.delete(pod)
        submit(world, "b", gpu=1)
        started(world)
    assert world.pods[large.uid].node_name == "n2"


def test_the_room_on_a_node_that_drains_for_another_does_not_keep_a_pod_from_reclaiming():
    nodes = [node("n1", Labels(model="x"), gpu=4), node("n2", gpu=4)]
    world = world_of(group("a", 5), group("b", 1), group("borrower"), nodes=nodes, reserve_after=0)
    submit(world, "a", gpu=1, on="n1")
    submit(world, "borrower", 4, gpu=1, on="n2")
    submit(world, "a", gpu=4, placement=on("x"))
    [small] = submit(world, "b", gpu=1)
    assert not started(world)
    assert [(plan.claimant, plan.node, len(plan.victims)) for plan in world.reclaim()] == [(small, "n2", 1)]


def test_a_higher_priority_of_its_own_group_passes_a_head():
    world = world_of(group("a", 0, 4), reserve_after=0)
    submit(world, "a", 3, gpu=1, on="n")
    submit(world, "a", gpu=4)
    submit(world, "a", gpu=1)
    assert not started(world)
    [urgent] = submit(world, "a", gpu=1, priority=1)
    assert started(world) == {urgent.uid}


def test_a_later_pod_of_the_default_group_does_not_shrink_the_share_of_one_that_has_its_turn():
    world = world_of(group("a"), group("b"))
    submit(world, "b", gpu=8)
    [first], [later] = submit(world, "a", gpu=4), submit(world, DEFAULT, gpu=2)
    assert world.manager.pre_filter(later).reason is Reason.QUEUED
    assert world.follow_turns() == [first.uid, later.uid]


def test_a_siblings_backfill_does_not_end_the_turn_of_a_pod_behind_a_head():
    """The parent has 3 GPUs left: 2 for the head, which waits for a node, and 1 for the pod behind it."""
    specs = group("p", 0, 5, is_parent=True), group("a", 3, parent="p"), group("b", parent="p")
    nodes = [node("x", Labels(model="x"), gpu=2), node("other", gpu=8)]
    world = world_of(*specs, nodes=nodes, backfill=True)
    submit(world, "b", 2, gpu=1, on="x")
    submit(world, "a", gpu=2, priority=5, placement=on("x"))
    [behind], [sibling] = submit(world, "a", gpu=1), submit(world, "b", gpu=1)
    assert not world.manager.pre_filter(sibling).fits
    assert world.follow_turns()[0] == behind.uid


def test_a_head_gives_up_its_node_once_a_sibling_has_filled_their_parent():
    """No runtime moves: the parent stays at its max, and a gets all that it asks for."""
    specs = group("p", 0, 4, is_parent=True), group("a", 2, parent="p"), group("b", parent="p"), group("c")
    nodes = [node("x", Labels(model="x"), gpu=2), node("other", gpu=8)]
    world = world_of(*specs, nodes=nodes, reserve_after=0)
    submit(world, "c", gpu=1, on="x")
    submit(world, "b", 2, gpu=1, on="other")
    submit(world, "a", gpu=2, placement=on("x"))
    [small] = submit(world, "c", gpu=1, placement=on("x"))
    assert turns(world.manager) == {}
    submit(world, "b", gpu=1, on="other")
    assert turns(world.manager) == {small.uid: "x"}


def test_a_group_that_its_own_head_holds_back_sleeps_while_other_groups_pods_end(monkeypatch):
    world = world_of(group("a", 4, 4), group("b", 4, 4), reserve_after=0)
    [own], others = submit(world, "a", gpu=1, on="n"), submit(world, "b", 4, gpu=1, on="n")
    [head], _ = submit(world, "a", gpu=4), submit(world, "a", gpu=1)
    world.run_pass()
    heads, looked_at = queue_of(world.manager).admission.heads, []
    reserve = heads.reserve
    monkeypatch.setattr(heads, "reserve", lambda *it: looked_at.append(it[0].group) or reserve(*it))
    for pod in others:
        world.delete(pod)
        assert turns(world.manager) == {}
    assert looked_at == []
    world.delete(own)
    assert turns(world.manager) == {head.uid: "n"}


def test_the_schedulers_nominee_keeps_its_quota_until_a_minute_after_its_victims_are_due_to_go():
    """Case Q3, with a preemptor that then never comes."""
    world = world_of(group("a", 0, 4), nodes=[node("n", gpu=4), node("other", gpu=4)], reserve_after=math.inf)
    victims = submit(world, "a", 2, gpu=2, on="n", priority=-1)
    for pod in victims:
        world.terminate(pod)
    [urgent] = submit(world, "a", gpu=4, nominated_node="n")
    world.unplaceable.add(urgent.uid)
    world.delete(victims[0])
    [replacement] = submit(world, "a", gpu=2, priority=9)
    assert world.manager.pre_filter(replacement).reason is Reason.KEPT_FOR_ANOTHER

    world.advance(world.now + 59)
    world.expire(world.now)
    assert not started(world)
    world.advance(world.now + 40)
    world.expire(world.now)
    assert started(world) == {replacement.uid}


def test_a_small_pod_reclaims_its_guarantee_on_a_node_that_drains_for_a_head():
    specs = group("big", 8), group("small", 1), group("safe", 4), group("borrower")
    world = world_of(*specs, nodes=[node("n", {"model": "a"}, gpu=8), node("m", gpu=7)], reserve_after=0)
    submit(world, "safe", gpu=4, on="n")
    [borrowed] = submit(world, "borrower", gpu=1, on="n")
    submit(world, "big", gpu=8, placement=on("a"))
    submit(world, "small", gpu=1, placement=on("a"))
    world.run_pass()
    assert "n" in world.state.reservations.draining
    world.reclaim()
    assert world.evicted == [borrowed.uid]


def test_no_turn_is_given_on_room_that_the_scheduler_keeps_for_its_nominee_beside_the_victim():
    world = world_of(group("a"), group("b"), nodes=[node("n", gpu=4)], backfill=True)
    [victim] = submit(world, "a", gpu=3, on="n")
    world.terminate(victim)
    [urgent] = submit(world, "a", gpu=3, priority=9, nominated_node="n")
    [other] = submit(world, "b", gpu=1)
    assert not started(world)
    world.delete(victim)
    assert started(world) == {urgent.uid, other.uid}


def test_reclaim_goes_on_while_an_unrelated_quota_is_edited_at_every_pause():
    """Case Q4."""
    specs = group("owner", 4), group("borrower"), group("unrelated", 0, 1)
    world = world_of(*specs, nodes=[node(f"n{n}", gpu=4, cpu=10**6) for n in range(2)], backfill=True)
    for name in world.nodes:
        submit(world, "borrower", 4, gpu=1, on=name)
    for number in range(50_000):
        world.put(
            QuotaPod(f"w{number}", quota="borrower", requests=ResourceList(gpu=1, cpu=1 + number % 500))
        )
    [claimant] = submit(world, "owner", gpu=4)
    plans, edits = [], 0
    for plan in round_steps(world.manager, world.now):
        plans += filter(None, [plan])
        world.manager.apply_quota(group("unrelated", 0, (edits := edits + 1)))
    assert edits > 2
    assert [(plan.claimant.uid, len(plan.victims)) for plan in plans] == [(claimant.uid, 4)]


def test_a_pass_that_goes_round_in_a_circle_is_stopped(monkeypatch):
    world = world_of(group("a"))
    [pod], queue = submit(world, "a", gpu=1), queue_of(world.manager)
    round_ = queue.admission.round

    def never_settling():
        yield from round_()
        queue._triggers.doubt_turns()

    monkeypatch.setattr(queue.admission, "round", never_settling)
    assert (turns(world.manager), queue.circles) == ({pod.uid: "n"}, 1)


@pytest.mark.parametrize("queue", [False, True])
def test_the_library_keeps_the_order_only_when_asked_to(queue):
    manager = GroupQuotaManager(Options(queue=queue))
    manager.set_capacity(ResourceList(gpu=8))
    manager.apply_quota(group("a", 0, 1))
    first = QuotaPod("first", quota="a", requests=ResourceList(gpu=1), created=1)
    manager.apply_pod(first)
    assert manager.reserve(replace(first, uid="second", created=2), now=2).fits is not queue
    assert manager.reserve(first, now=2).fits is queue


def test_the_library_keeps_the_order_of_a_burst_of_any_size():
    manager = GroupQuotaManager(Options(queue=True))
    manager.set_capacity(ResourceList(gpu=5000))
    manager.apply_quota(group("a", 0, 1000))
    pods = [QuotaPod(str(n), quota="a", requests=ResourceList(gpu=1), created=n) for n in range(1001)]
    for pod in pods:
        manager.apply_pod(pod)
    assert [manager.pre_filter(pods[n]).fits for n in (1000, 999)] == [False, True]
