"""Nothing that a pod's author writes has an unbounded cost, or is taken on trust."""

import pytest

from quota.elastic import Options, Reason, pod_from_object
from quota.elastic.engine import Engine
from quota.elastic.model.ties import NO_TIES
from quota.elastic.state.affinity_terms import MOST_ALIKE, MOST_SELECTED
from quota.objects import decode_object
from tests.support.inside import state_of
from tests.support.reclaim_world import World, group, node

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"


def pod(name="p", namespace="ml", metadata=None, **spec):
    spec = {"containers": [{"name": "c", "resources": {"requests": {"gpu": "1"}}}], **spec}
    metadata = {"name": name, "namespace": namespace, **(metadata or {})}
    return pod_from_object(
        decode_object({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    )


def keys(count, value="x"):
    return {f"example.com/k{number}": value for number in range(count)}


def on_nodes(*expressions):
    return {
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}
        }
    }


def shunning(*selectors, **more):
    terms = [{"topologyKey": HOST, "labelSelector": each, **more} for each in selectors]
    return {"affinity": {"podAntiAffinity": {REQUIRED: terms}}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


LIMITS = {
    "1024 labels": lambda n: {"metadata": {"labels": keys(n)}},
    "128 different resources": lambda n: {"containers": [{"resources": {"requests": keys(n, "1")}}]},
    "256 containers": lambda n: {"initContainers": [{"name": f"c{each}"} for each in range(n - 1)]},
    "1024 host ports": lambda n: {"containers": [{"ports": [{"hostPort": 1 + each} for each in range(n)]}]},
    "1024 volumes": lambda n: {"volumes": [{}] * n},
    "128 tolerations": lambda n: {"tolerations": [{"key": key} for key in keys(n)]},
    "256 nodeSelector entries": lambda n: {"nodeSelector": keys(n)},
    "2048 terms and expressions": lambda n: on_nodes(*[expression("a", "DoesNotExist")] * (n - 1)),
    "20000 values": lambda n: on_nodes(expression("a", "NotIn", *map(str, range(n)))),
    "8 expressions with Gt": lambda n: on_nodes(*[expression("a", "Gt", "1")] * n),
    "16 terms of required pod": lambda n: shunning(*({"matchLabels": {key: "x"}} for key in keys(n))),
    "256 namespaces, keys and values": lambda n: shunning({}, namespaces=list(map(str, range(n)))),
}


@pytest.fixture
def engine():
    engine = Engine(Options(in_cluster=True, queue=True))
    for name in "ab":
        engine.put_node(name, node(name, {HOST: name}, gpu=10_000))
    return engine


@pytest.mark.parametrize("limit", LIMITS)
def test_a_pod_past_a_limit_is_refused_alone_and_one_at_the_limit_is_not(engine, limit):
    most, _, what = limit.partition(" ")
    largest, too_large = (pod(f"p{more}", **LIMITS[limit](int(most) + more)) for more in (0, 1))
    unseen = engine.pre_filter(too_large)
    engine.apply_pod(too_large)
    assert engine.reserve(too_large, 0) == unseen
    assert (unseen.fits, unseen.reason) == (False, Reason.TOO_COMPLEX)
    assert f"it has {int(most) + 1} {what}" in unseen.message
    assert unseen.message.endswith(f"the most is {most}")
    assert not state_of(engine).pods.infos[too_large.uid].is_demand
    assert engine.reserve(largest, 0).fits


def test_a_pod_that_grows_past_a_limit_while_it_waits_is_refused_until_it_shrinks(engine):
    small, large = pod(), pod(metadata={"labels": keys(2000)})
    for each, reason in ((small, Reason.FITS), (large, Reason.TOO_COMPLEX), (small, Reason.FITS)):
        engine.apply_pod(each)
        assert engine.pre_filter(small).reason is reason


def test_a_bound_pod_past_a_limit_still_counts(engine):
    engine.apply_quota(group("team"))
    labels = {"quota.scheduling.koordinator.sh/name": "team", **keys(5000)}
    engine.apply_pod(pod(metadata={"labels": labels}, nodeName="a"))
    assert engine.get_quota("team").used.amounts == {"gpu": 1}


def marked(engine):
    return sum(info.ties is not NO_TIES for info in state_of(engine).pods.infos.values())


@pytest.mark.parametrize(
    "selector", [{}, {"matchLabels": {"app": "web"}}, {"matchExpressions": [expression("app", "Exists")]}]
)
def test_a_term_that_selects_too_many_pods_touches_none_of_them_and_its_pod_still_passes(engine, selector):
    for number in range(MOST_SELECTED + 1):
        engine.apply_pod(pod(f"web-{number}", "web", {"labels": {"app": "web"}}, nodeName="a"))
    wide = pod(**shunning(selector, namespaceSelector={}))
    engine.apply_pod(wide)
    assert (marked(engine), engine.pre_filter(wide).fits) == (0, True)

    engine.delete_pod(wide.uid)
    engine.delete_pod("web/web-0")
    engine.apply_pod(wide)
    assert marked(engine) == MOST_SELECTED + 1


def test_one_pod_does_not_have_the_cluster_searched_for_each_of_its_terms(engine, monkeypatch):
    monkeypatch.setattr("quota.elastic.state.affinity_terms.MOST_SEARCHED", 25)
    for number in range(10):
        engine.apply_pod(pod(f"web-{number}", "web", nodeName="a"))
    wide = pod(**shunning(*({"matchLabels": {key: "x"}} for key in keys(16)), namespaceSelector={}))
    engine.apply_pod(wide)
    assert len(state_of(engine).pods.infos[wide.uid].ties.shuns) == 3


def test_one_namespace_cannot_have_every_pod_compared_with_ever_more_terms_or_crowd_out_another(engine):
    def one_more(namespace, number):
        selector = {"matchExpressions": [expression("app", "NotIn", f"{namespace}{number}")]}
        engine.apply_pod(added := pod(f"p{number}", namespace, **shunning(selector, namespaceSelector={})))
        return added

    def comparisons():
        return len(state_of(engine).record_for(pod("bystander", "web")).ties.gives)

    flood = [one_more("flood", number) for number in range(3 * MOST_ALIKE)]
    assert comparisons() == MOST_ALIKE
    one_more("ml", 0)
    assert comparisons() == MOST_ALIKE + 1

    for each in flood:
        engine.delete_pod(each.uid)
    assert state_of(engine).pods.infos[one_more("flood", 99).uid].ties.shuns
    assert comparisons() == MOST_ALIKE + 1


@pytest.mark.parametrize(
    ("api_version", "kind", "is_spared"),
    [
        ("apps/v1", "DaemonSet", True),
        ("example.com/v1", "DaemonSet", False),
        ("apps/v9", "DaemonSet", False),
        ("v1", "Node", False),
    ],
)
def test_only_the_real_kind_of_owner_spares_a_pod(api_version, kind, is_spared):
    owner = {"apiVersion": api_version, "kind": kind, "name": "x", "controller": True}
    assert pod(metadata={"ownerReferences": [owner]}).evictable is not is_spared


def test_a_pod_cannot_shield_one_of_another_namespace_by_naming_it_as_owner():
    world = World(group("a"), group("b", 4), group("c", 1), nodes=[node("n", gpu=4), node("m", gpu=1)])
    (borrower,) = world.add("a", gpu=4, on="n", namespace="a")
    owner = pod(metadata={"ownerReferences": [{"kind": "Pod", "name": "x", "uid": borrower.uid}]}).owner
    world.add("c", gpu=1, on="m", namespace="c", owner=owner)
    world.add("b", gpu=4)
    world.settle()
    assert world.evicted == [borrower.uid]
