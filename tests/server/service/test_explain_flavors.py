"""What explain, check and what-if say of flavors."""

import pytest

from quota import ResourceList
from quota.elastic import Flavor, Gang, QuotaPod
from quota.elastic.engine import Change, Engine, Replicas, no_disruption_budgets
from quota.elastic.model.placement import Placement
from quota.objects.meta import Requirement
from quota.objects.node import Taint
from quota.objects.pod import NodeSelector, NodeSelectorTerm
from quota.steps import finish
from server.rpc.generated.insight_pb2 import ExplainResponse
from tests.quota.elastic.test_flavors import A100, H100, ON_A100, ON_H100, group, world_of
from tests.server.service.test_explain_gangs import reply, said
from tests.support.gang_world import nodes
from tests.support.reclaim_world import node


def test_a_pod_is_told_what_stops_it_on_each_flavor_and_a_running_one_which_it_has():
    world = world_of(group("interns", max_={"h100": 2}), group("g", {"gpu": 4}))
    [running, *_] = world.add("g", 4, gpu=1, on="a0")
    world.add("interns", 2, gpu=1, on="h0")
    [pod] = world.add("interns", gpu=2)
    assert said(world.manager, pod, "", "Flavor", "Held", "Room", "Remedy", "Or")[:8] == [
        f"{pod.key} fits its quota only on a100, where no node has room for it.",
        "Flavor: on a100, the pod fits its quota, but there is no room for it.",
        "Flavor: on h100, interns uses 2 gpu@h100 against a max of 2, and the pod asks for 2.",
        "Held: g uses 4 gpu@a100 (Job g: 4 in 4 pods).",
        "Room: node a0 would lack 2 gpu.",
        "Remedy: free 2 gpu@h100 in interns, to run on h100.",
        "Or: raise interns's max for gpu@h100 to 4, to run on h100.",
        "Or: keep g's pods off the nodes that interns needs, or lower g's min for gpu.",
    ]
    message = reply(world.manager, pod)
    assert [(each.flavors, each.standing, each.decision.fits) for each in message.by_flavor] == [
        (["a100"], ExplainResponse.STANDING_NO_ROOM, True),
        (["h100"], ExplainResponse.STANDING_REFUSED, False),
    ]
    assert (message.flavors, message.remedies[1].flavors) == (["a100"], ["h100"])
    assert said(world.manager, running, "Flavor") == ["Flavor: a100."]

    world.delete(running)
    assert world.manager.reserve(held := world.add("g", gpu=1, placement=ON_A100)[0]).fits
    assert reply(world.manager, held).flavors == ["a100"]


@pytest.mark.parametrize(
    ("least", "on_a100", "named", "resources"),
    [
        ({"gpu": 4, "h100": 4}, 2, "4 gpu@h100", "gpu@h100"),
        ({"gpu": 4}, 0, "4 gpu", "gpu"),
        ({"gpu": 4, "h100": 4}, 0, "4 gpu and 4 gpu@h100", "gpu and gpu@h100"),
    ],
)
def test_the_min_that_keeps_a_pod_is_named_by_its_resource(least, on_a100, named, resources):
    tainted = node("kept", {"model": "h"}, (Taint(key="k", effect="NoSchedule"),), gpu=8)
    world = world_of(group("g", least), group("b", {"gpu": 4}), more=[tainted])
    world.add("g", gpu=4, on="h0")
    world.add("g", on_a100, gpu=1, on="a0")
    [pod] = world.add("b", gpu=4, placement=ON_H100)
    [stays], remedies = said(world.manager, pod, "Stays"), said(world.manager, pod, "Remedy", "Or")
    assert stays.endswith(f": g has no more than its effective min of {named}.")
    assert any(each.endswith(f"lower g's min for {resources}.") for each in remedies)


def test_a_scaled_flavored_min_is_named_and_not_the_plain_min_that_the_claimants_outranks():
    world = world_of(group("g", {"gpu": 4, "h100": 4}), group("b", {"gpu": 4, "h100": 4}), h100=(2, 2))
    world.add("g", gpu=1, on="h0")
    world.add("g", gpu=1, on="h1")
    [pod] = world.add("b", gpu=2, placement=ON_H100)
    assert {each.partition("gpu: ")[2] for each in said(world.manager, pod, "Stays")} == {
        "g has no more than its effective min of 2 gpu@h100."
    }


def by_affinity(*more):
    term = NodeSelectorTerm(match_expressions=(Requirement(key="model", operator="In", values=("h",)), *more))
    return Placement(required=NodeSelector(node_selector_terms=(term,)))


@pytest.mark.parametrize(
    ("pin", "others"),
    [
        ({"placement": ON_H100}, ["a100"]),
        ({"placement": by_affinity()}, ["a100"]),
        ({"flavor": "h100"}, ["a100"]),
        ({"placement": by_affinity(Requirement(key="fast", operator="Exists"))}, []),
    ],
)
def test_a_pinned_pod_is_told_of_another_flavor_only_if_it_would_start_there(pin, others):
    fast = nodes(1, 4, "fast", model="h", fast="yes")
    world = world_of(group("interns", max_={"h100": 2}), more=fast, reserve_after=0)
    world.add("interns", 2, gpu=1, on="h0")
    [pod] = world.add("interns", gpu=1, **pin)
    assert reply(world.manager, pod).other_flavors == others
    more = " No h100 is free in its quota; a100 is." * len(others)
    assert said(world.manager, pod, "Flavor") == [f"Flavor: the pod accepts only h100.{more}"]
    world.add("idle", gpu=4, on="a0")
    assert reply(world.manager, pod).other_flavors == []


def test_reclaim_is_foreseen_on_the_flavor_of_the_min():
    world = world_of(group("llm", {"h100": 4}), group("g", {"gpu": 8}))
    world.add("g", gpu=4, on="a0")
    [victim] = world.add("g", gpu=4, on="h0")
    [pod] = world.add("llm", gpu=2)
    reclaim = reply(world.manager, pod).reclaim
    assert (reclaim.flavors, reclaim.victims) == (["h100"], [victim.key])


def test_a_plain_min_is_told_that_it_gets_what_flavored_mins_leave():
    world = world_of(group("llm", {"h100": 4}), group("g", {"gpu": 4}))
    world.add("llm", 3, gpu=1, on="h0")
    world.add("llm", gpu=1, placement=ON_H100)
    [pod] = world.add("g", gpu=1, placement=ON_H100)
    assert said(world.manager, pod, "Runtime", "Held") == [
        "Runtime: other groups' mins for that flavor leave g 0 gpu@h100.",
        "Held: llm uses 3 gpu@h100 (Job llm: 3 in 3 pods).",
    ]


def test_a_plain_limit_is_told_once_and_a_flavor_only_if_it_adds_to_that():
    world = world_of(group("g", max_={"gpu": 2, "h100": 0}))
    world.add("g", gpu=2, on="a0")
    [pod] = world.add("g", gpu=1)
    assert said(world.manager, pod, "Flavor", "Limit", "Remedy", "Or") == [
        "Flavor: on h100, the pod alone asks for 1 gpu@h100, and g's max is 0.",
        "Limit: g uses 2 gpu against a max of 2, and the pod asks for 1.",
        "Remedy: free 1 gpu in g.",
        "Or: raise g's max for gpu to 3.",
    ]
    [start] = predicted(world.manager, Replicas(new_pod(), 1))
    assert (start.refusal.exceeded, start.flavor_stops) == (["gpu"], "")


def test_a_pod_that_is_above_each_flavors_max_gets_a_remedy_for_each():
    world = world_of(group("g", max_={"a100": 1, "h100": 2}))
    [pod] = world.add("g", gpu=3)
    assert said(world.manager, pod, "Remedy", "Or")[:2] == [
        "Remedy: raise g's max for gpu@a100 to 3, to run on a100.",
        "Or: raise g's max for gpu@h100 to 3, to run on h100.",
    ]


def test_a_gang_is_told_what_it_needs_of_one_flavor_and_which_other_would_do():
    world = world_of(group("g", max_={"h100": 4}), group("b", {"gpu": 4}), a100=(2, 4), h100=(2, 4))
    [small] = world.add("b", gpu=1, on="a0")
    [_, pod] = world.gang("g", "train", 2, gpu=4)
    assert said(world.manager, pod, "", "Flavor", "Remedy", "Or")[:5] == [
        f"{pod.key} waits with gang train, which needs 8 gpu on 2 nodes of flavor a100; 7 are free.",
        "Flavor: on a100, the gang fits its quota, but it needs 8 gpu on 2 nodes of flavor a100; 7 are free.",
        "Flavor: on h100, the gang alone asks for 8 gpu@h100, and g's max is 4.",
        "Remedy: free or add a100 nodes for 1 more of its pods.",
        "Or: raise g's max for gpu@h100 to 8, to run on h100.",
    ]
    assert reply(world.manager, pod).queue.reserved_for.requests == {"gpu": "8"}
    world.end("train")
    world.delete(small)
    [pinned, _] = world.gang("g", "pinned", 2, gpu=4, placement=ON_H100)
    assert said(world.manager, pinned, "Flavor", "Remedy") == [
        "Flavor: the gang accepts only h100. No h100 is free in its quota; a100 is.",
        "Remedy: let the gang accept a100 in its node selector or affinity.",
    ]


def new_pod(gpu=1, **fields):
    return QuotaPod("new", quota="g", requests=ResourceList(gpu=gpu), **fields)


def predicted(engine, *replicas):
    return finish(engine.predict_starts(replicas))


def test_replicas_fill_their_min_and_then_each_flavor_in_order_up_to_its_max():
    engine = world_of(group("g", {"h100": 1}, {"h100": 3})).manager
    assert predicted(engine, Replicas(new_pod(), 3))[0].by_flavor == {"h100": 1, "a100": 2}
    [start] = predicted(engine, Replicas(new_pod(), 1000))
    assert (start.count, start.by_flavor) == (7, {"a100": 4, "h100": 3})
    assert start.flavor_stops == (
        "on a100, quota group g would exceed its runtime (current share) for gpu@a100; "
        "on h100, quota group g would exceed its max for gpu@h100 (3)"
    )


def test_replicas_go_on_to_the_next_flavor_when_the_nodes_of_one_are_full():
    engine = world_of(group("g", max_={"h100": 3}), a100=(3, 4), h100=(2, 4)).manager
    [start] = predicted(engine, Replicas(new_pod(3), 5))
    assert start.by_flavor == {"a100": 3, "h100": 1}
    assert start.flavor_stops.startswith(
        "on a100, there is no room; on h100, quota group g would exceed its max"
    )


def test_with_no_nodes_replicas_spill_over_the_flavors_pools():
    engine = Engine()
    engine.set_flavors([Flavor("a100", capacity={"gpu": 2}), Flavor("h100", capacity={"gpu": 4})])
    engine.apply_quota(group("g", max_={"h100": 3}))
    assert predicted(engine, Replicas(new_pod(), 9))[0].by_flavor == {"a100": 2, "h100": 3}


def test_old_pods_that_leave_free_the_flavors_that_they_have():
    world = world_of(group("g", max_={"a100": 1, "h100": 1}))
    old = [world.add("g", gpu=1, on=node)[0].uid for node in ("a0", "h0")]
    [start] = predicted(world.manager, Replicas(new_pod(), 5, leaving=old))
    assert start.by_flavor == {"a100": 1, "h100": 1}


@pytest.mark.parametrize(
    ("size", "count", "per_gang", "by_flavor"),
    [(3, 3, 0, {"h100": 3}), (2, 5, 0, {"a100": 2}), (2, 6, 2, {"a100": 2, "h100": 2}), (4, 4, 0, {})],
)
def test_the_alike_pods_of_a_checked_gang_get_one_flavor(size, count, per_gang, by_flavor):
    world = world_of(group("g"), a100=(2, 4), h100=(3, 4))
    [start] = predicted(
        world.manager, Replicas(new_pod(4, gang=Gang("train", size)), count, per_gang=per_gang)
    )
    assert start.by_flavor == by_flavor


def forecast(world, **change):
    return finish(world.manager.simulate_change(Change(**change), no_disruption_budgets, 100))


def test_what_if_follows_a_flavored_max_and_leaves_out_flavors_that_play_no_part():
    world = world_of(group("g", max_={"h100": 2}))
    world.add("g", 2, gpu=1, on="h0")
    world.add("g", gpu=1, placement=ON_H100)
    assert forecast(world, specs=(group("g", max_={"h100": 3}),)).started.total == 1
    assert forecast(world, specs=(group("g", max_={"h100": 1}),)).evicted.total == 1
    assert [each.resource for each in forecast(world, specs=(group("new"),)).runtimes.first] == ["gpu"]


def test_what_if_charges_running_pods_for_the_flavors_that_their_nodes_would_have():
    world = world_of(group("g", max_={"h100": 1}))
    world.add("g", 3, gpu=1, on="a0")
    world.add("g", gpu=2, placement=ON_H100)
    swapped = Flavor("a100", node_labels=H100.node_labels), Flavor("h100", node_labels=A100.node_labels)
    found = forecast(world, flavors=swapped)
    assert (found.evicted.total, found.started.total) == (2, 1)
    found = forecast(world, specs=(group("g"), group("idle")), flavors=())
    assert (found.evicted.total, found.started.total) == (0, 1)
