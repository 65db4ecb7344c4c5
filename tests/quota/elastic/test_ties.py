"""Host ports, pod affinity and volumes as part of the room on a node, read from manifests."""

import random

import pytest

from quota import ResourceList
from quota.elastic import Options, pod_from_object
from quota.elastic.engine import Engine, Replicas, placements
from quota.objects import decode_object
from quota.objects.meta import Labels
from quota.steps import finish
from tests.support.inside import plans_of, turns
from tests.support.reclaim_world import group, node

HOST = "kubernetes.io/hostname"


@pytest.fixture
def engine():
    return new_engine()


def demand(engine):
    return {uid for uid, each in engine.view.pods.items() if each.is_demand}


def new_engine():
    """Nodes x1 and x2 are in one zone, and y1 in another. Each has 2 GPUs."""
    engine = Engine(Options(in_cluster=True, queue=True), reclaim_after=0)
    engine.apply_quotas([group("a"), group("b", 6)])
    for name in ("x1", "x2", "y1"):
        engine.put_node(name, node(name, Labels({HOST: name, "zone": name[0]}), gpu=2))
    return engine


def pod(name, quota="b", on="", gpu=1, app="", namespace="ns", ports=(), owner=None, **affinity):
    container = {"resources": {"requests": {"gpu": gpu}}, "ports": list(ports)}
    required = {
        kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms} for kind, terms in affinity.items()
    }
    metadata = {"name": name, "uid": name, "namespace": namespace}
    metadata["labels"] = {"quota.scheduling.koordinator.sh/name": quota, "app": app}
    metadata["ownerReferences"] = [{"kind": owner, "uid": owner, "controller": True}] if owner else []
    spec = {"containers": [container], "nodeName": on, "affinity": required}
    return pod_from_object(
        decode_object({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    )


def term(app, key=HOST, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}


def add(engine, *pods):
    for each in pods:
        engine.apply_pod(each)


def open_nodes(engine, candidate):
    """Where the pod would get its turn, as each node that it is given is taken away."""
    add(engine, candidate)
    found = []
    while place := turns(engine).get(candidate.uid):
        found.append(place)
        add(engine, pod(f"filler-{place}", "b", place, gpu=2))
    return sorted(found)


@pytest.mark.parametrize(
    ("held", "wanted", "clashes"),
    [
        ({}, {}, True),
        ({}, {"hostPort": 81}, False),
        ({}, {"protocol": "UDP"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
        ({}, {"hostIP": "10.0.0.2"}, True),
        ({"hostPort": 0}, {"hostPort": 0}, False),
    ],
)
def test_host_ports_clash_as_they_do_for_the_scheduler(engine, held, wanted, clashes):
    add(engine, pod("holder", on="x1", gpu=0, ports=[{"hostPort": 80} | held]))
    assert ("x1" not in open_nodes(engine, pod("new", ports=[{"hostPort": 80} | wanted]))) == clashes


@pytest.mark.parametrize(
    ("more", "namespace", "expected"),
    [
        ({}, "ns", ["y1"]),
        ({}, "other", ["x1", "x2", "y1"]),
        ({"namespaces": ["other"]}, "other", ["y1"]),
        ({"namespaceSelector": {}}, "other", ["y1"]),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}, "other", ["y1"]),
        ({"namespaceSelector": {"matchLabels": {"team": "unknown"}}}, "other", ["x1", "x2", "y1"]),
    ],
)
def test_anti_affinity_reaches_over_its_topology_and_namespaces(engine, more, namespace, expected):
    add(engine, pod("db", on="x1", gpu=0, app="db", namespace=namespace))
    assert open_nodes(engine, pod("web", podAntiAffinity=[term("db", "zone", **more)])) == expected


def test_a_running_pods_anti_affinity_keeps_off_a_pod_that_was_waiting_before_it_came(engine):
    add(engine, waiting := pod("db", app="db"))
    assert turns(engine) == {"db": "x1"}
    add(engine, pod("web", on="x2", gpu=0, podAntiAffinity=[term("db", "zone")]))
    assert open_nodes(engine, waiting) == ["y1"]


def test_a_pod_takes_no_share_until_a_pod_that_its_affinity_selects_runs(engine):
    add(engine, waiting := pod("web", podAffinity=[term("db", "zone")]))
    assert engine.get_quota("b").request == ResourceList()
    add(engine, pod("db", on="x2", gpu=0, app="db"))
    assert open_nodes(engine, waiting) == ["x1", "x2"]


def test_the_first_of_pods_with_affinity_to_each_other_may_go_anywhere(engine):
    assert open_nodes(engine, pod("first", app="ring", podAffinity=[term("ring", "zone")])) == [
        "x1",
        "x2",
        "y1",
    ]


@pytest.mark.parametrize(("key", "places"), [(HOST, 3), ("zone", 2)])
def test_replicas_that_repel_each_other_are_demand_only_for_the_places_that_exist(engine, key, places):
    def replica(number, **more):
        return pod(f"r{number}", app="r", owner="ReplicaSet", podAntiAffinity=[term("r", key)], **more)

    assert finish(engine.predict_starts([Replicas(replica(99), 5)]))[0].count == places
    add(engine, *map(replica, range(5)))
    assert len(set(turns(engine).values())) == len(turns(engine)) == places
    for change in (lambda: add(engine, replica(4, on="x1")), lambda: engine.delete_pod("r4")):
        change()
        assert engine.get_quota("b").request == ResourceList(gpu=places)


def test_a_port_that_a_daemon_has_on_every_node_leaves_a_pod_no_share(engine):
    port = [{"hostPort": 9100}]
    add(
        engine,
        *(pod(f"d-{name}", "a", name, gpu=0, ports=port, owner="DaemonSet") for name in ("x1", "x2", "y1")),
    )
    add(engine, pod("new", ports=port))
    assert engine.get_quota("b").request == ResourceList()


def test_a_borrower_is_evicted_for_its_host_port_and_each_claimant_gets_a_node_of_its_own(engine):
    port = [{"hostPort": 29500}]
    add(engine, *(pod(f"a-{name}", "a", name, ports=port) for name in ("x1", "x2", "y1")))
    add(engine, pod("first", ports=port), pod("second", ports=port))
    plans = plans_of(engine, 0)
    assert [[victim.pod.node_name for victim in plan.victims] for plan in plans] == [
        [plan.node] for plan in plans
    ]
    assert [plan.resources for plan in plans] == [("host port 29500/TCP",)] * 2
    engine.commit(plans[0])
    add(engine, other := pod("other", "a", gpu=0, ports=port))
    assert plans[0].node in engine.kept_nodes(other)


def test_the_pod_that_a_claimants_affinity_asks_for_is_no_victim(engine):
    add(engine, pod("older", "a", "x1"), pod("z-cache", "a", "x1", app="cache"))
    add(engine, pod("web", podAffinity=[term("cache")]))
    assert [victim.pod.uid for plan in plans_of(engine, 0) for victim in plan.victims] == ["older"]


@pytest.mark.parametrize(("key", "gpu", "victims"), [("zone", 2, 2), (HOST, 1, 1), (HOST, 2, 0)])
def test_only_the_last_pod_that_an_affinity_selects_in_a_domain_has_to_stay(engine, key, gpu, victims):
    add(engine, *(pod(f"{name}-{each}", "a", name, app="cache") for name in ("x1", "x2") for each in "12"))
    add(engine, pod("web", gpu=gpu, podAffinity=[term("cache", key)]))
    assert sum(len(plan.victims) for plan in plans_of(engine, 0)) == victims


@pytest.mark.parametrize("seed", range(20))
def test_which_tied_pods_are_demand_does_not_depend_on_what_came_before(engine, seed):
    rng, present = random.Random(seed), {}
    by_expression = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["r", "db"]}]}
    kinds = [
        {"app": "r", "owner": "ReplicaSet", "podAntiAffinity": [term("r")]},
        {
            "app": "r",
            "owner": "Job",
            "podAntiAffinity": [term("", "zone") | {"labelSelector": by_expression}],
        },
        {"app": "db"},
        {"podAffinity": [term("db")]},
        {"ports": [{"hostPort": 80}], "owner": "StatefulSet"},
        {"ports": [{"hostPort": 80}], "owner": "DaemonSet"},
    ]
    for _ in range(60):
        name, place = f"p{rng.randrange(16)}", rng.choice(["", "", "", "", "x1", "x2", "y1"])
        if name in present and (present[name].node_name or rng.random() < 0.25):
            del present[name]
            engine.delete_pod(name)
        else:
            present[name] = pod(name, on=place, **rng.choice(kinds))
            add(engine, present[name])
        fresh = new_engine()
        add(fresh, *sorted(present.values(), key=lambda each: (not each.node_name, each.uid)))
        assert demand(engine) == demand(fresh)


@pytest.mark.parametrize(
    ("claim", "mode", "is_awaited"),
    [
        (None, None, True),
        ({}, None, True),
        ({}, "Immediate", True),
        ({}, "WaitForFirstConsumer", False),
        ({"volumeName": "gone"}, "WaitForFirstConsumer", True),
    ],
)
def test_a_claim_is_awaited_unless_it_is_bound_or_waits_for_the_pod(claim, mode, is_awaited):
    record = (
        None
        if claim is None
        else decode_object({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": claim})
    )
    its_class = mode and decode_object(
        {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "volumeBindingMode": mode}
    )
    placement = placements.with_volumes(pod("p").placement, {"data": record}, {}, {"data": its_class})
    assert placement.awaited_claims == ("data",) * is_awaited
