"""A group lends no more of its min than its lending limit, in runtimes and by backfill."""

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT, SYSTEM, Flavor, GroupQuotaManager, QuotaPod, QuotaSpec, SpecError
from quota.elastic.engine import Replicas, findings, no_disruption_budgets, wording
from quota.elastic.model.placement import Placement
from quota.elastic.sharing.unlent import IdleMins
from quota.objects.meta import Labels
from quota.steps import finish
from tests.support.gang_world import GangWorld, nodes
from tests.support.gate_world import GateWorld
from tests.support.inside import turns
from tests.support.reclaim_world import group, node
from tests.support.untidy import QueueWorld


def limited(name, least, limit, **more):
    return group(name, least, lending_limit={"gpu": limit}, **more)


def parent(name, least, **more):
    return group(name, least, is_parent=True, **more)


TREES = {
    "beside the borrower": [limited("owner", 10, 3), group("other")],
    "below a parent that asks for nothing else": [
        parent("top", 20),
        parent("middle", 16, parent="top"),
        limited("owner", 10, 3, parent="middle"),
        group("idle", 6, parent="middle"),
        group("uncle", 4, parent="top"),
        group("other"),
    ],
    "on the parent": [
        limited("top", 10, 3, is_parent=True),
        group("owner", 10, parent="top"),
        group("other"),
    ],
    "under one parent": [
        parent("top", 10),
        limited("owner", 10, 3, parent="top"),
        group("other", parent="top"),
    ],
    "on both, where the stricter counts": [
        limited("top", 10, 8, is_parent=True),
        limited("owner", 10, 3, parent="top"),
        group("other"),
    ],
}


def settle(world):
    while world.schedule():
        pass


@pytest.mark.parametrize("backfill", [False, True])
@pytest.mark.parametrize("tree", TREES)
def test_the_owner_starts_what_it_does_not_lend_with_no_eviction(tree, backfill):
    size = 20 if len(TREES[tree]) > 3 else 10
    world = QueueWorld(*TREES[tree], nodes=[node("n", gpu=size)], backfill=backfill)
    world.add("other", size, gpu=1)
    settle(world)
    assert len(world.running("other")) == size - 7
    world.add("owner", 7, gpu=1)
    settle(world)
    world.reclaim()
    assert (len(world.running("owner")), world.evicted) == (7, [])
    world.add("owner", 3, gpu=1)
    settle(world)
    world.reclaim()
    assert [uid.partition("-")[0] for uid in world.evicted] == ["other"] * 3


@pytest.mark.parametrize("backfill", [False, True])
def test_a_higher_limit_starts_the_pods_that_waited(backfill):
    world = QueueWorld(*TREES["beside the borrower"], nodes=[node("n", gpu=10)], backfill=backfill)
    world.add("other", 10, gpu=1)
    for limit in (3, 5, 99):
        world.manager.apply_quota(limited("owner", 10, limit))
        world.run_pass()
        world.follow_turns()
        assert len(world.running("other")) == min(limit, 10)


def test_a_resource_with_no_limit_is_lent_whole_and_a_negative_limit_is_refused():
    manager = GroupQuotaManager()
    manager.set_capacity(ResourceList(cpu=10, gpu=10))
    both = ResourceList(cpu=10, gpu=10)
    manager.apply_quota(QuotaSpec("owner", min=both, max=both, lending_limit={"cpu": "2500m"}))
    with pytest.raises(SpecError, match=r"lendingLimit\.gpu: -1 is negative"):
        manager.apply_quota(limited("owner", 10, -1))
    assert manager.get_quota("owner").runtime == ResourceList(cpu="7500m", gpu=0)


def three(**more):
    return [limited("keeper", 4, 0, **more), group("owner", 4, **more), group("borrower", **more)]


BORROWED = {
    "in the pool": (three(), 8),
    "at a parent's max": ([parent("top", 8, max_=8), *three(parent="top")], 99),
    "not lent by a parent": (
        [limited("top", 4, 0, is_parent=True), group("keeper", parent="top"), *three()[1:]],
        8,
    ),
    "borrowed by the keeper's sibling": (
        [parent("top", 4), *three(parent="top")[::2], group("owner", 4)],
        8,
    ),
    "borrowed by the keeper's parent": (
        [parent("borrower", 4), limited("keeper", 4, 0, parent="borrower"), group("owner", 4)],
        8,
    ),
    "with scaled mins": ([limited("keeper", 8, 0), group("owner", 8), group("borrower")], 8),
}


def borrowed(tree="in the pool", kind=GangWorld, **options):
    specs, size = BORROWED[tree]
    world = kind(*specs, nodes=[node("n", gpu=size)], **options)
    world.add("borrower", 4, gpu=1, on="n")
    return world


@pytest.mark.parametrize("reserve_after", [0, 600])
@pytest.mark.parametrize("backfill", [False, True])
@pytest.mark.parametrize("as_gang", [False, True])
@pytest.mark.parametrize("tree", BORROWED)
def test_an_owner_whose_min_is_borrowed_waits_and_the_keeper_starts_at_once(
    tree, as_gang, backfill, reserve_after
):
    world = borrowed(tree, backfill=backfill, reserve_after=reserve_after)
    world.gang("owner", "owner", 4, gpu=1) if as_gang else world.add("owner", 4, gpu=1)
    assert world.start() == {"borrower": 4}
    world.add("keeper", 4, gpu=1)
    assert world.start() == {"borrower": 4, "keeper": 4}


@pytest.mark.parametrize("backfill", [False, True])
@pytest.mark.parametrize("as_gang", [False, True])
@pytest.mark.parametrize("tree", BORROWED)
def test_reclaim_evicts_the_borrower_for_that_owner(tree, as_gang, backfill):
    world = borrowed(tree, backfill=backfill)
    world.gang("owner", "owner", 4, gpu=1) if as_gang else world.add("owner", 4, gpu=1)
    world.settle()
    assert (world.bound(), len(world.evicted)) == ({"owner": 4}, 4)
    world.add("keeper", 4, gpu=1)
    assert world.start() == {"owner": 4, "keeper": 4}


def test_the_keeper_starts_while_the_owners_victims_are_leaving():
    world = borrowed()
    world.add("owner", gpu=4)
    assert world.reclaim()
    world.add("keeper", gpu=4)
    assert world.start() == {"keeper": 1}


def test_without_reclaim_backfill_does_not_starve_that_owner():
    world = borrowed(backfill=True, reserve_after=0)
    world.add("owner", gpu=4)
    world.add("borrower", 8, gpu=1)
    for pod in world.running("borrower"):
        world.delete(pod)
        world.start()
    assert world.bound() == {"owner": 1}


def test_a_victim_frees_only_what_its_group_lends():
    specs = limited("keeper", 2, 0), limited("partly", 2, 0), group("owner", 4), group("borrower")
    world = GangWorld(*specs, nodes=[node("n", gpu=8)])
    world.add("borrower", 3, gpu=1, on="n")
    world.add("partly", gpu=3, on="n")
    world.add("owner", gpu=3)
    world.settle()
    assert (len(world.running("owner")), len(world.plans)) == (1, 1)


@pytest.mark.parametrize("as_gang", [False, True])
@pytest.mark.parametrize(
    ("budget", "running", "victims"), [(0, {"keeper", "borrower"}, []), (1, {"owner"}, [2])]
)
def test_a_keepers_pod_is_evicted_only_with_enough_others_to_make_up_for_what_it_keeps(
    budget, running, victims, as_gang
):
    """The keeper's 6 GPUs would free the node, but only 2 of the 4 that the owner needs of the pool."""
    world = GangWorld(*three(), nodes=[node("large", gpu=6), node("small", gpu=2)])
    world.budgets, world.recreates = {"borrower": budget}, False
    world.add("keeper", gpu=6, on="large")
    world.add("borrower", gpu=2, on="small")
    world.gang("owner", "owner", 2, gpu=2) if as_gang else world.add("owner", gpu=4)
    world.settle()
    assert [len(plan.victims) for plan in world.plans] == victims
    assert set(world.bound()) == running


def test_what_is_freed_first_is_kept_for_the_owner_while_a_keepers_pod_is_still_leaving():
    world = GangWorld(*three(), nodes=[node("large", gpu=6), node("small", gpu=2)], backfill=True)
    world.add("keeper", gpu=6, on="large", grace_period=30)
    world.add("borrower", gpu=2, on="small", grace_period=1)
    world.add("owner", gpu=4)
    world.reclaim()
    world.wait(1)
    assert world.start() == {}
    world.wait(29)
    assert world.start() == {"owner": 1}


def test_a_keepers_pod_that_displaces_another_of_its_own_keeps_nothing_from_a_sibling():
    specs = (
        parent("top", 8, max_=8),
        limited("keeper", 4, 0, max_=4, parent="top"),
        group("owner", 4, parent="top"),
    )
    world = GangWorld(*specs, nodes=nodes(4, gpu=4), check_parent=True)
    world.add("keeper", gpu=4, on="n0", grace_period=600)
    world.add("keeper", gpu=4, priority=9)
    assert world.reclaim()
    world.add("owner", gpu=4)
    assert world.start() == {"owner": 1}


def test_an_owner_that_loses_what_was_freed_to_the_default_group_twice_backs_off():
    world = GangWorld(*three(), nodes=[node("n", gpu=16)])
    world.recreates = False
    world.add("borrower", 3, gpu=4, on="n")
    world.add("owner", gpu=4)
    for _ in range(2):
        assert world.reclaim()
        world.advance(world.now + 30)
        world.add(DEFAULT, gpu=4, on="n")
        world.start()
    assert [pod.quota for pod in world.expire(world.now)] == ["owner"]
    assert not world.reclaim()
    world.wait(300)
    assert world.reclaim()


def test_backfill_leaves_what_is_not_lent_while_the_keepers_head_waits_for_its_node():
    machines = [node("fast", {"model": "fast"}, gpu=4), node("slow", gpu=4)]
    world = GangWorld(*three()[::2], nodes=machines, backfill=True, reserve_after=0)
    world.add("borrower", gpu=4, on="fast")
    world.add("keeper", gpu=4, placement=Placement(node_selector=Labels(model="fast")))
    world.wait(1)
    world.add("borrower", gpu=1)
    assert world.start() == {"borrower": 1}


def test_in_gate_mode_only_the_keeper_is_released():
    world = borrowed(kind=GateWorld)
    world.add("owner", gpu=4)
    assert world.release() == []
    [pod] = world.add("keeper", gpu=4)
    assert world.release() == [pod.uid]


def test_an_owner_takes_another_flavor_than_the_one_that_is_not_lent():
    flavors = [Flavor(name, node_labels={"model": name}, order=at) for at, name in enumerate("ha")]
    most, least = ResourceList(gpu=99), ResourceList({"gpu@h": 4})
    specs = (
        QuotaSpec("keeper", min=least, max=most, lending_limit={"gpu@h": 0}),
        QuotaSpec("owner", min=least, max=most),
    )
    machines = [*nodes(1, prefix="h", model="h"), *nodes(1, prefix="a", model="a")]
    world = GangWorld(*specs, group("borrower"), nodes=machines, flavors=flavors)
    world.add("borrower", gpu=4, on="h0")
    for name, place in (("owner", "a0"), ("keeper", "h0")):
        world.add(name, gpu=4)
        world.start()
        assert [pod.node_name for pod in world.running(name)] == [place]


@pytest.mark.parametrize("name", [DEFAULT, SYSTEM])
def test_the_built_in_groups_are_not_held_back(name):
    world = borrowed()
    world.add(name, gpu=4)
    assert world.start() == {"borrower": 4, name: 1}


@pytest.mark.parametrize("options", [{"scale_min": False}, {"guarantee_usage": True}], ids=str)
def test_unscaled_mins_that_exceed_the_pool_starve_nobody(options):
    world = GangWorld(limited("keeper", 6, 0), group("owner", 4), nodes=[node("n", gpu=8)], **options)
    world.add("owner", gpu=4)
    assert world.start() == {"owner": 1}


def test_a_pod_is_woken_when_the_keeper_has_used_all_that_it_kept():
    world = GangWorld(*three(), capacity={"gpu": 8}, nodes=[node("n", gpu=99)])
    world.add("borrower", gpu=4, on="n")
    [pod] = world.add("owner", gpu=4)
    assert not turns(world.manager)
    [keeper] = world.add("keeper", gpu=4)
    assert world.follow_turns() == [keeper.uid, pod.uid]


def test_check_counts_no_replica_on_what_is_not_lent_and_explain_says_why():
    world = borrowed()
    world.delete(world.running("borrower")[0])
    new = QuotaPod("new", quota="owner", requests=ResourceList(gpu=1))
    assert finish(world.manager.predict_starts([Replicas(new, 4)]))[0].count == 1
    [pod] = world.add("owner", gpu=4)
    explainer = world.manager.explainer(lambda pod: findings.Owner("Pod", pod.key))
    found = finish(explainer.explain(pod, None, no_disruption_budgets, 1000))
    assert "the free gpu is kept for groups that do not lend it" in wording.headline(found)
    lines = list(wording.details(found, "off", shadow=False))
    assert (
        "Limit: the cluster's capacity is 8 gpu, 7 are in use or kept by groups that do not lend, "
        "and the pod asks for 4." in lines
    )
    assert "Idle: keeper does not lend 4 gpu of its min, as its lendingLimit is 0." in lines
    assert any("--reclaim=on" in each for each in lines)


@pytest.mark.parametrize("size", [5000, 3000], ids=["covered", "scaled"])
def test_a_pod_costs_no_pass_over_the_groups_that_do_not_lend(size, monkeypatch):
    keepers = [limited(f"k{number}", 4, 2) for number in range(1000)]
    world = QueueWorld(*keepers, group("other"), nodes=[node("n", gpu=size)])
    world.add("other", gpu=1)
    world.follow_turns()
    looks, below = [], IdleMins.below
    monkeypatch.setattr(IdleMins, "below", lambda *given: looks.append(1) or below(*given))
    for name in ("other", "k7", DEFAULT, "other"):
        world.add(name, gpu=1)
        assert len(world.follow_turns()) == 1
    assert 0 < len(looks) < 500
