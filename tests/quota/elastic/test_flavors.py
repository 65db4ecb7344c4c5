"""Quota by flavor: a pod is charged for the flavor of its node, and lands only where its group has quota."""

from collections import Counter

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import (
    Flavor,
    GroupQuotaManager,
    InUseError,
    InvalidError,
    QuotaPod,
    QuotaSpec,
    Reason,
    SpecError,
)
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels
from tests.support.gang_world import GangWorld, nodes
from tests.support.inside import turns
from tests.support.reclaim_world import node

A100, H100 = Flavor("a100", node_labels={"model": "a"}), Flavor("h100", node_labels={"model": "h"}, order=1)
ON_A100, ON_H100 = (Placement(node_selector=Labels(model=each)) for each in "ah")


def amounts(given):
    return ResourceList({"gpu" if name == "gpu" else f"gpu@{name}": amount for name, amount in given.items()})


def group(name, min_=(), max_=(), **more):
    """Amounts are by flavor, or `gpu` for the plain resource."""
    return QuotaSpec(name, min=amounts(dict(min_)), max=amounts({"gpu": 100, **dict(max_)}), **more)


NAMES_FLAVORS = group("idle", max_={"h100": 1})


def world_of(*specs, a100=(1, 4), h100=(1, 4), more=(), **options):
    """Each flavor has so many nodes of so many GPUs."""
    machines = [*nodes(*a100, prefix="a", model="a"), *nodes(*h100, prefix="h", model="h"), *more]
    return GangWorld(NAMES_FLAVORS, *specs, nodes=machines, flavors=[A100, H100], **options)


def held(world):
    """GPUs by group, and by the first letter of their node's name."""
    found = Counter()
    for pod in world.pods.values():
        if pod.node_name and pod.terminates_at is None:
            found[pod.quota, pod.node_name[0]] += pod.requests.amounts.get("gpu", 0)
    return dict(found)


def used(world, name):
    return dict(world.manager.get_quota(name).used.without_zeros().amounts)


def test_the_pod_that_one_flavors_max_stops_runs_on_the_next():
    world = world_of(group("g", max_={"a100": 3, "h100": 3}))
    world.add("g", 7, gpu=1)
    world.start()
    assert held(world) == {("g", "a"): 3, ("g", "h"): 3}
    assert used(world, "g") == {"gpu": 6, "gpu@a100": 3, "gpu@h100": 3}
    assert world.ask(world.waiting()[0]).reason is Reason.OVER_MAX


@pytest.mark.parametrize(("mins", "first"), [({}, "a"), ({"h100": 2}, "h")])
def test_a_pod_tries_the_flavor_of_its_min_and_then_goes_by_order(mins, first):
    world = world_of(group("g", mins))
    world.add("g", 2, gpu=1)
    world.start()
    assert held(world) == {("g", first): 2}
    world.add("g", 2, gpu=1)
    world.start()
    assert held(world)["g", "a"] == (4 if first == "a" else 2)


def test_a_pod_takes_a_later_flavor_that_has_room_although_the_first_has_quota():
    world = world_of(group("g"), a100=(2, 2))
    world.add("g", gpu=1, on="a0")
    world.add("g", gpu=1, on="a1")
    world.add("g", gpu=2)
    world.start()
    assert held(world) == {("g", "a"): 2, ("g", "h"): 2}


def test_a_pod_takes_the_flavor_that_the_scheduler_offers_if_it_has_quota_there():
    world = world_of(group("g"), group("interns", max_={"h100": 0}))
    [pod], [intern] = world.add("g", gpu=1), world.add("interns", gpu=1)
    turns(world.manager)
    assert world.manager.reserve_among(pod, 0, ["h0"]).flavor == "h100"
    assert world.manager.kept_nodes(pod) == ["a0"]
    assert world.manager.reserve_among(intern, 0, ["h0", "new"]).flavor == "a100"
    assert world.manager.kept_nodes(intern, ["h0", "new"]) == ["h0", "new"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("backfill", [False, True])
def test_a_team_gets_back_the_flavor_that_it_paid_for(seed, backfill):
    teams = group("llm", {"h100": 32}), group("interns", max_={"h100": 2}), group("others")
    world = world_of(*teams, a100=(6, 4), h100=(4, 8), seed=seed, backfill=backfill)
    world.add("interns", 40, gpu=1)
    world.start()
    assert held(world) == {("interns", "a"): 24, ("interns", "h"): 2}
    world.add("others", 14, gpu=2)
    world.start()
    assert held(world)["others", "h"] == 28
    world.gang("llm", "train", 4, gpu=8)
    world.settle(until=world.now + 200)
    assert held(world)["llm", "h"] == 32


def test_a_flavored_min_displaces_use_that_is_within_a_plain_min_which_then_moves():
    world = world_of(group("serving", {"a100": 4}), group("g", {"gpu": 4}))
    world.add("g", 4, gpu=1, on="a0")
    world.add("serving", gpu=4, placement=ON_A100)
    world.settle(until=200)
    assert held(world) == {("serving", "a"): 4, ("g", "h"): 4}
    assert len(world.evicted) == 4


def test_a_plain_min_does_not_displace_use_that_is_within_a_flavored_min():
    world = world_of(group("owner", {"a100": 4}), group("g", {"gpu": 4}))
    world.add("owner", 4, gpu=1, on="a0")
    world.add("owner", 4, gpu=1, on="h0", placement=ON_H100)
    [pinned] = world.add("g", gpu=2, placement=ON_A100)
    world.settle(until=200)
    assert world.evicted == []
    world.delete(pinned)
    world.add("g", gpu=2)
    world.settle(until=400)
    assert held(world) == {("owner", "a"): 4, ("owner", "h"): 2, ("g", "h"): 2}


def test_a_flavored_min_is_not_used_up_by_borrowing_another_flavor():
    world = world_of(group("llm", {"h100": 4}), group("g"))
    world.add("llm", 4, gpu=1, on="a0")
    world.add("g", 4, gpu=1, on="h0")
    world.add("g", 4, gpu=1)
    world.add("llm", gpu=4, placement=ON_H100)
    world.settle(until=400)
    assert held(world) == {("llm", "h"): 4, ("llm", "a"): 2, ("g", "a"): 2}


def test_a_plain_min_may_all_be_used_on_one_flavor_that_borrowers_want_too():
    world = world_of(group("g", {"gpu": 4}), group("borrower"))
    world.add("borrower", 4, gpu=1, on="h0", placement=ON_H100)
    world.add("g", 4, gpu=1, placement=ON_H100)
    world.settle(until=400)
    assert held(world) == {("g", "h"): 4}


def test_without_reclaim_a_freed_flavor_goes_to_its_owner_before_an_older_plain_min():
    world = world_of(group("g", {"gpu": 4}), group("llm", {"h100": 4}))
    world.add("g", 4, gpu=1, placement=ON_H100)
    world.wait(1)
    world.add("llm", 3, gpu=1, placement=ON_H100)
    world.start()
    assert held(world) == {("llm", "h"): 3, ("g", "h"): 1}


def test_a_flavored_min_that_is_not_lent_stays_idle():
    world = world_of(
        group("g", {"gpu": 4}), group("llm", {"h100": 4}, allow_lent_resource=False), backfill=True
    )
    world.add("g", 3, gpu=1, placement=ON_H100)
    world.add("g", 6, gpu=1)
    world.start()
    assert held(world) == {("g", "a"): 4}


def test_groups_that_want_one_flavor_share_it_by_weight_while_another_is_idle():
    weighted = [group(name, shared_weight=amounts({"gpu": 1, "h100": w})) for name, w in (("x", 3), ("y", 1))]
    world = world_of(*weighted, a100=(4, 4))
    for name in "yx":
        world.add(name, 4, gpu=1, placement=ON_H100)
    world.start()
    assert held(world) == {("x", "h"): 3, ("y", "h"): 1}


def test_a_group_that_names_only_a_flavor_may_use_any_amount_of_the_others():
    world = world_of(QuotaSpec("interns", max=amounts({"h100": 2})))
    world.add("interns", 8, gpu=1)
    world.start()
    assert held(world) == {("interns", "a"): 4, ("interns", "h"): 2}


@pytest.mark.parametrize("name", ["gpu", "h100"])
def test_a_quota_group_with_only_a_min_has_no_ceiling_and_nor_has_its_child(name):
    parent = QuotaSpec("p", min=amounts({name: 2}), is_quota_group=True)
    world = world_of()
    world.manager.apply_quotas([parent, QuotaSpec("g", parent="p", is_quota_group=True)])
    world.add("g", 9, gpu=1)
    world.start()
    assert held(world) == {("g", "a"): 4, ("g", "h"): 4}


def test_a_pod_that_is_above_the_max_of_each_flavor_that_accepts_it_takes_no_share():
    world = world_of(group("g", max_={"a100": 1, "h100": 2}))
    [pod] = world.add("g", gpu=3)
    assert world.ask(pod).reason is Reason.LARGER_THAN_MAX
    assert world.manager.get_quota("g").request.is_zero()
    world.manager.put_node("plain", node("plain", gpu=4))
    assert world.ask(pod).fits


def test_a_large_pod_at_the_head_drains_a_node_of_a_flavor_that_it_may_use():
    world = world_of(group("g", max_={"a100": 2}), group("other"), reserve_after=0, backfill=True)
    small = [*world.add("other", 4, gpu=1, on="a0"), *world.add("other", 4, gpu=1, on="h0")]
    world.add("g", gpu=4)
    world.wait(1)
    world.add("other", 20, gpu=1)
    for pod in small:
        world.delete(pod)
        world.start()
    assert held(world) == {("g", "h"): 4, ("other", "a"): 4}


def test_each_kind_of_member_gets_one_flavor_and_replacements_keep_to_it():
    world = world_of(group("g", max_={"a100": 4}), a100=(3, 4), h100=(3, 4))
    world.gang("g", "train", 1, size=3, gpu=1)
    world.gang("g", "train", 2, size=3, gpu=4)
    world.start()
    workers = [pod for pod in world.members("train") if pod.requests.amounts["gpu"] == 4]
    assert [pod.node_name[0] for pod in workers] == ["h", "h"]
    for pod in world.members("train"):
        if pod not in workers[1:]:
            world.delete(pod)
            world.create(replace(pod, node_name=""))
    world.start()
    assert held(world).get(("g", "a"), 0) <= 1
    assert world.bound() == {"train": 3}


def test_a_nominee_takes_room_that_comes_free_on_another_flavor():
    world = world_of(group("owner", {"gpu": 4}), group("borrower"), group("g", {"gpu": 4}))
    world.recreates = False
    world.add("borrower", gpu=4, on="a0")
    [ending] = world.add("g", gpu=4, on="h0")
    [nominee] = world.add("owner", gpu=4)
    assert [plan.node for plan in world.reclaim()] == ["a0"]
    world.delete(ending)
    assert turns(world.manager) == {nominee.uid: "h0"}


def test_a_gang_that_fits_only_across_flavors_is_too_large():
    world = world_of(group("g"))
    [member, _] = world.gang("g", "train", 2, gpu=4)
    assert world.ask(member).reason is Reason.GANG_TOO_LARGE


def test_pods_follow_their_node_to_another_flavor_or_to_none():
    world = world_of(group("g", max_={"h100": 1}))
    world.add("g", 2, gpu=1, on="a0")
    world.manager.put_node("a0", replace(world.nodes["a0"], labels=Labels(model="h")))
    assert used(world, "g") == {"gpu": 2, "gpu@h100": 2}
    assert world.manager.get_quota("root").runtime.amounts["gpu@h100"] == 8
    assert [len(plan.victims) for plan in world.plan()] == [1]
    world.manager.put_node("a0", replace(world.nodes["a0"], labels=Labels()))
    assert used(world, "g") == {"gpu": 2}
    world.manager.put_node("a0", world.nodes["a0"])
    assert used(world, "g") == {"gpu": 2, "gpu@a100": 2}
    world.manager.put_node("a0", None)
    assert used(world, "g") == {"gpu": 2}


def test_a_node_that_two_flavors_select_has_the_one_with_more_labels():
    spot = Flavor("spot", node_labels={"model": "h", "spot": "yes"}, order=9)
    world = world_of(group("g"), more=nodes(1, 4, "s", model="h", spot="yes"))
    world.add("g", gpu=1, on="s0")
    world.manager.set_flavors([A100, H100, spot])
    assert used(world, "g") == {"gpu": 1, "gpu@spot": 1}
    world.manager.set_flavors([A100, H100])
    assert used(world, "g") == {"gpu": 1, "gpu@h100": 1}


def test_cpu_is_counted_by_flavor_only_while_a_quota_asks_for_it():
    world = world_of(group("g"), more=[node("arm", {"model": "h"}, cpu=4)])
    world.add("g", cpu=1, on="arm")
    assert used(world, "g") == {}
    world.manager.apply_quota(QuotaSpec("g", max=ResourceList({"cpu@h100": 1})))
    assert used(world, "g") == {"cpu": 1000, "cpu@h100": 1000}
    assert world.ask(world.add("g", cpu=1)[0]).reason is Reason.OVER_MAX
    world.manager.apply_quota(QuotaSpec("g", max=ResourceList(cpu=4)))
    assert used(world, "g") == {"cpu": 1000}


@pytest.mark.parametrize("most", [0, 8])
def test_a_node_that_is_out_of_service_is_no_way_past_a_max(most):
    outside = node("hx", {"model": "h"}, in_service=False, gpu=8)
    world = world_of(group("g", max_={"h100": most}), h100=(2, 4), more=[outside])
    [small], [large] = world.add("g", gpu=1), world.add("g", gpu=8)
    assert world.manager.reserve_among(small, 0, ["a0", "hx"]).flavor == "a100"
    assert "hx" in world.manager.kept_nodes(small)
    assert world.manager.reserve_among(large, 0, ["hx"]).fits == bool(most)


def test_a_pod_that_no_known_node_accepts_keeps_off_one_that_is_not_known():
    world = world_of(group("g", max_={"h100": 0}), a100=(3, 4))
    [pod] = world.add("g", gpu=8)
    assert world.manager.reserve_among(pod, 0, ["new"]).fits
    assert "new" in world.manager.kept_nodes(pod, ["new"])


def test_one_member_within_a_flavored_min_does_not_exempt_the_rest_of_its_gang():
    owner = group("g", {"gpu": 10}, allow_lent_resource=False)
    world = world_of(owner, group("llm", {"h100": 1}), a100=(1, 8))
    world.gang("llm", "train", 1, size=2, gpu=8, placement=ON_A100)
    world.gang("llm", "train", 1, size=2, gpu=1, placement=ON_H100)
    assert world.start() == {}


def test_a_stated_capacity_holds_although_the_nodes_have_more():
    world = world_of(*map(group, "xyz"), h100=(4, 4))
    world.manager.set_flavors([A100, Flavor("h100", node_labels={"model": "h"}, capacity={"gpu": 4})])
    for name in "xyz":
        world.add(name, 4, gpu=1, placement=ON_H100)
    assert sum(world.start().values()) == 4


def test_a_higher_priority_that_is_past_both_a_max_and_a_share_of_a_flavor_evicts_enough_for_the_share():
    world = world_of(
        group("g", {"gpu": 2}, {"h100": 7}), group("rival", max_={"h100": 8}), a100=(4, 8), h100=(1, 8)
    )
    world.add("g", 6, gpu=1, on="h0")
    world.add("rival", gpu=8, placement=ON_H100)
    [urgent] = world.add("g", gpu=2, priority=9, non_preemptible=True, placement=ON_H100)
    [plan] = world.reclaim()
    world.wait(30)
    world.start()
    assert (len(plan.victims), world.pods[urgent.uid].node_name) == (4, "h0")


@pytest.mark.parametrize("non_preemptible", [False, True])
def test_a_nominee_starts_although_its_victims_replacement_is_back_first_on_a_flavored_min(non_preemptible):
    world = world_of(group("g", {"a100": 4}), group("other", {"gpu": 4}))
    world.add("other", gpu=4, placement=ON_A100)
    world.add("g", 2, gpu=2, on="a0", placement=ON_A100)
    [urgent] = world.add("g", gpu=2, priority=9, non_preemptible=non_preemptible, placement=ON_H100)
    world.reclaim()
    world.wait(30)
    world.unplaceable = {urgent.uid}
    world.start()
    assert held(world) == {("g", "a"): 4}
    world.unplaceable = set()
    world.start()
    assert held(world) == {("g", "a"): 4, ("g", "h"): 2}


def test_a_nominee_keeps_its_flavors_quota_although_the_scheduler_brings_it_early():
    """It then passes on the other flavor, which has quota but no node, and is given back."""
    world = world_of(group("g", {"gpu": 4}, {"h100": 2}), group("other"))
    world.budgets = {"other": 0}
    world.add("other", gpu=4, on="a0")
    world.add("g", gpu=2, on="h0", placement=ON_H100)
    [urgent] = world.add("g", gpu=1, priority=9)
    assert world.reclaim()
    assert world.manager.reserve_among(urgent, world.now, ["h0"]).flavor == "a100"
    world.manager.give_back(urgent.uid, parks=True)
    assert not world.reclaim(), "the victim's replacement is promised the same quota"
    world.wait(30)
    world.start()
    assert world.pods[urgent.uid].node_name == "h0"


def test_a_member_preempts_nothing_on_another_flavor_than_its_gangs():
    world = world_of(group("g"))
    [victim] = world.add("g", gpu=4, on="a0")
    *_, surplus = world.gang("g", "train", 3, size=2, on=["h0", "h0"], gpu=2, priority=9)
    world.start()
    assert list(world.manager.review_preemption(surplus, {"a0": [victim.uid]}).vetoed) == ["a0"]


def test_a_sibling_above_its_max_does_not_open_a_min_that_is_not_lent():
    owner = group("llm", {"h100": 4}, allow_lent_resource=False)
    world = world_of(owner, group("x", max_={"h100": 0}), group("g"), a100=(4, 4), h100=(2, 4))
    world.add("x", gpu=4, on="h0")
    world.add("g", 8, gpu=1, placement=ON_H100)
    world.start()
    world.reclaim()
    world.wait(100)
    world.start()
    assert held(world)["g", "h"] == 4


def test_members_of_one_kind_get_one_flavor_although_their_placements_differ():
    world = world_of(group("g"), h100=(2, 4))
    world.gang("g", "train", 1, size=2, gpu=4)
    world.gang("g", "train", 1, size=2, gpu=4, placement=Placement())
    world.start()
    assert held(world) == {("g", "h"): 8}


def test_the_last_nodes_pods_lose_its_flavor_with_it():
    world = world_of(group("g"), a100=(0, 4))
    world.add("g", gpu=1, on="h0")
    world.manager.put_node("h0", None)
    assert used(world, "g") == {"gpu": 1}


@pytest.fixture
def pools():
    manager = GroupQuotaManager()
    manager.set_flavors([Flavor("a100", capacity={"gpu": 2}), Flavor("h100", capacity={"gpu": 4})])
    manager.apply_quota(group("g", max_={"h100": 3}))
    return manager


def test_with_no_nodes_each_flavor_is_a_pool_and_the_decision_names_one(pools):
    decisions = [pools.reserve(QuotaPod(f"p{n}", quota="g", requests=amounts({"gpu": 1}))) for n in range(6)]
    assert [each.flavor for each in decisions] == ["a100"] * 2 + ["h100"] * 3 + [""]
    assert not decisions[-1].fits
    pools.post_bind("p4", "some-node")
    pools.unreserve("p0")
    assert dict(pools.get_quota("g").used.amounts) == {"gpu": 4, "gpu@a100": 1, "gpu@h100": 3}
    pinned = QuotaPod("pinned", quota="g", requests=amounts({"gpu": 1}), flavor="h100")
    assert pools.pre_filter(pinned).message == "quota group g would exceed its max for gpu@h100 (3)"


def test_a_pod_that_binds_after_its_hold_has_ended_is_charged_for_the_flavor_that_it_was_told(pools):
    pools.apply_pod(pod := QuotaPod("p", quota="g", requests=amounts({"gpu": 3})))
    assert pools.reserve(pod, 0).flavor == "h100"
    pools.expire_holds(1000)
    pools.post_bind("p", "some-node")
    assert dict(pools.get_quota("g").used.without_zeros().amounts) == {"gpu": 3, "gpu@h100": 3}


@pytest.mark.parametrize(
    ("flavors", "error", "cause"),
    [
        ([Flavor("a100")], InUseError, "flavor h100 is named by group g"),
        ([Flavor("h100"), Flavor("h100")], InvalidError, "given twice"),
        ([Flavor("h100"), Flavor("H@")], InvalidError, "lower-case"),
        ([Flavor("h100", capacity={"gpu": -1})], InvalidError, "capacity.gpu: -1 is negative"),
        ([Flavor("h100", capacity={"gpu@h100": 1})], InvalidError, "name the plain resource"),
    ],
)
def test_bad_flavors_change_nothing(pools, flavors, error, cause):
    with pytest.raises(error, match=cause):
        pools.set_flavors(flavors)
    assert pools.get_quota("root").runtime.amounts["gpu"] == 6


@pytest.mark.parametrize(
    ("specs", "cause"),
    [
        ([group("x", {"a100": 3, "h100": 3}, {"gpu": 5})], "the sum of its flavors' mins"),
        ([group("x", {"h100": 3}, {"h100": 2})], "3 is more than the max of 2"),
        ([group("p", {"gpu": 4}, is_parent=True), group("x", {"h100": 2}, parent="p")], "min.gpu@h100"),
        (
            [group("p", {"h100": 4}, is_parent=True)]
            + [group(name, mins, parent="p") for name, mins in (("x", {"h100": 4}), ("y", {"gpu": 1}))],
            "add up to 5",
        ),
    ],
)
def test_flavored_mins_must_fit_their_maxes_and_their_parents_mins(pools, specs, cause):
    with pytest.raises(SpecError, match=cause):
        pools.apply_quotas(specs)
