"""What follows when the scheduler reports `Insufficient` for a resource that no node lists, in both modes."""

import pytest

from quota import ResourceList
from quota.elastic import Options, QuotaPod
from quota.elastic.engine import Engine
from quota.steps import finish
from tests.support.reclaim_world import group, node

TYPO = "example.com/gpumem"


def cluster(gates):
    engine = Engine(Options(in_cluster=True, queue=True, gates=gates))
    engine.put_node("n", node("n", gpu=8))
    engine.apply_quotas([group("team")])
    return engine


def add(engine, namespace, reported=False, **more):
    pod = QuotaPod(
        namespace, namespace=namespace, quota="team", requests=ResourceList({"gpu": 1, TYPO: 1}), **more
    )
    engine.apply_pod(pod)
    if reported:
        engine.note_insufficient(pod, f"0/1 nodes are available: 1 Insufficient {TYPO}.")
    return pod


def demand_at(engine, now):
    finish(engine.advance(now))
    return engine.get_quota("team").request.amounts.get("gpu", 0)


@pytest.mark.parametrize("gates", [False, True], ids=["extender", "gates"])
def test_a_report_stands_until_every_namespace_that_had_one_has_no_such_pod(gates):
    engine = cluster(gates)
    add(engine, "untried")
    assert demand_at(engine, 0) == 1
    add(engine, "a", reported=True)
    add(engine, "b", reported=True)
    assert demand_at(engine, 100) == 0
    engine.delete_pod("b")
    assert demand_at(engine, 200) == 0
    engine.delete_pod("a")
    assert demand_at(engine, 300) == 1


def test_a_pod_that_reaches_the_filter_ends_the_report():
    engine = cluster(gates=False)
    pod = add(engine, "a", reported=True)
    add(engine, "b")
    assert demand_at(engine, 1) == 0
    engine.reserve(pod, 1)
    assert demand_at(engine, 100) == 2


@pytest.mark.parametrize(("gates", "demand"), [(False, 1), (True, 2)], ids=["extender", "gates"])
def test_only_in_gate_mode_does_a_bound_pod_end_it(gates, demand):
    engine = cluster(gates)
    add(engine, "a", reported=True)
    add(engine, "b", node_name="n")
    assert demand_at(engine, 100) == demand
