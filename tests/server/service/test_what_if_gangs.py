"""What-if speaks of gangs as gangs, and its copy of the state has all that the engine knows of them."""

from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang
from quota.elastic.engine import Change, no_disruption_budgets
from quota.steps import finish
from tests.support.gang_cases import RACKS, add, cluster, gang
from tests.support.inside import turns
from tests.support.reclaim_world import group


def forecast(engine, *specs, budgets=no_disruption_budgets):
    return finish(engine.simulate_change(Change(specs), budgets, 10))


def rows(listed):
    return [(each.gang or each.pod.key, each.pods, each.why) for each in listed.first]


def test_a_gang_that_starts_and_one_that_is_evicted_whole_are_one_entry_each():
    engine = cluster(group("a", 0), group("b", 32))
    gang(engine, "old", "b", 3, on=["n0", "n1", "n2"])
    gang(engine, "train", "a", 2)
    found = forecast(engine, group("a", 16), group("b", 16))
    assert (rows(found.started), found.started.total) == ([("train", 2, "")], 2)
    assert (rows(found.evicted), found.evicted.total) == ([("old", 3, "for gang train")], 3)
    assert found.evicted.first[0].gang_requests == {"gpu": 24}


def test_a_gang_can_never_fit_although_each_of_its_pods_would():
    engine = cluster(group("a", 0, 32), group("b", 32))
    gang(engine, "old", "b", 4, on=[each.name for each in RACKS])
    gang(engine, "train", "a", 3)
    [(name, pods, why)] = rows(forecast(engine, group("a", 0, 16)).stranded)
    assert (name, pods) == ("train", 3) and "can never fit gang train" in why
    [(name, pods, why)] = rows(forecast(engine, group("a", 0, 4)).stranded)
    assert (name, pods) == ("train", 3) and why.startswith("train-0 could not start even alone")


def test_the_scheduler_preempts_for_a_lone_pod_and_not_for_a_gang():
    engine = cluster(group("a", 0, 4), group("b", 8), nodes=RACKS[:2])
    for each in RACKS[:2]:
        add(engine, f"web-{each.name}", "b", 1, each.name)
    gang(engine, "train", "a", 1, priority=9)
    assert forecast(engine, group("a", 8), budgets=None).preemptors.total == 0
    engine.delete_pod("train-0")
    add(engine, "lone", "a", priority=9)
    assert forecast(engine, group("a", 8), budgets=None).preemptors.total == 1


def test_a_change_that_leaves_a_gang_partly_bound_evicts_it_even_with_reclaim_off():
    engine = cluster(group("a", 0, 32))
    gang(engine, "train", "a", 3, on=["n0", "n1"])
    found = forecast(engine, group("a", 0, 16), budgets=None)
    assert rows(found.evicted) == [("train", 2, "it would stay partly bound")]


def test_a_gang_that_backs_off_does_so_in_the_copy():
    engine = cluster(group("a", 0, 8))
    bound, _ = gang(engine, "train", "a", 2, on=["n0"])
    turns(engine)
    engine.set_time(600)
    engine.commit(engine.plan_take_back())
    engine.delete_pod(bound.uid)
    engine.apply_pod(replace(bound, uid="again", node_name=""))
    assert forecast(engine, group("a", 0, 16)).started.total == 0
    finish(engine.advance(6000))
    assert rows(forecast(engine, group("a", 0, 16)).started) == [("train", 2, "")]


def test_what_later_pods_have_used_is_not_set_aside_again_in_the_copy():
    engine = cluster(group("a", 0, 8))
    add(engine, "driver", "a", 1, "n0", gang=Gang("app", 1, later_requests=ResourceList(gpu=6)))
    add(engine, "executor", "a", 6, "n0", gang=Gang("app"))
    turns(engine)
    engine.delete_pod("executor")
    add(engine, "next", "a", 8)
    assert rows(forecast(engine, group("a", 0, 9)).started) == [("next", 1, "")]
