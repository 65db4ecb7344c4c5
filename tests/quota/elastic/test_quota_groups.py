"""QuotaGroups beside ElasticQuotas in a cluster, and the namespaces that they select."""

import itertools
import random

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT, GroupQuotaManager, Options, QuotaPod, QuotaSpec, Reason, pod_from_object
from quota.elastic.engine import Change, Engine
from quota.objects import decode_object
from quota.objects.kinds import find_kind
from quota.objects.meta import LabelSelector, Requirement
from quota.steps import finish
from tests.support.reclaim_world import node
from tests.support.sandbox_objects import SandboxObjects

make = SandboxObjects("quotas")


def group(name, least=0, most=48, **spec):
    return make.group(name, min={"gpu": str(least)}, max={"gpu": str(most)}, **spec)


def elastic(name, least=0, most=48, **options):
    return make.quota(name, min={"gpu": str(least)}, max={"gpu": str(most)}, **options)


def selecting(name, **labels):
    return group(name, namespaceSelector={"matchLabels": labels})


class Cluster:
    """One node of 48 GPUs. Each object is younger than the last."""

    def __init__(self, *objects):
        self.engine = Engine(
            Options(in_cluster=True, queue=True, system_namespaces=frozenset(["kube-system"]))
        )
        self.engine.put_node("n", node("n", gpu=48))
        self.objects, self._ages, self._serial = self.engine.quota_objects, {}, itertools.count()
        self.put(*objects)

    def put(self, *objects):
        for each in objects:
            uid = each["metadata"]["uid"] = f"{each['kind']} {each['metadata']['name']}"
            second = self._ages.setdefault(uid, len(self._ages))
            each["metadata"]["creationTimestamp"] = f"2026-01-01T00:00:{second:02}Z"
            self.objects.put(find_kind(each["apiVersion"], each["kind"]), decode_object(each))
        finish(self.objects.review())

    def delete(self, uid):
        self.objects.drop(uid)
        self.put()

    def add(self, count=1, **fields):
        for serial in itertools.islice(self._serial, count):
            self.engine.apply_pod(pod := QuotaPod(f"p{serial}", requests=ResourceList(gpu=1), **fields))
        return pod

    def gpus(self, name, field):
        return getattr(self.engine.get_quota(name), field).amounts.get("gpu", 0)

    def verdict(self, pod):
        decision = self.engine.pre_filter(pod)
        return decision.quota, decision.reason

    @property
    def problems(self):
        return {uid: entry.problems for uid, entry in self.objects.entries.items() if entry.problems}


def test_either_kind_is_a_parent_of_the_other_with_no_label():
    tree = [group("top", 8), elastic("middle", 8, parent="top"), group("leaf", 8, parent="middle")]
    for order in itertools.permutations(tree):
        cluster = Cluster(*order)
        cluster.add(3, quota="leaf", node_name="n")
        assert (cluster.problems, cluster.gpus("top", "used")) == ({}, 3)
        assert [cluster.engine.get_quota(name).is_parent for name in ("top", "leaf")] == [True, False]


@pytest.mark.parametrize(
    ("weight", "share"), [({}, 24), ({"cpu": 1}, 24), ({"gpu": 16}, 12), ({"gpu": 0}, 0)]
)
def test_an_omitted_weight_is_the_max_and_a_zero_never_borrows(weight, share):
    cluster = Cluster(group("a", weight=weight), group("b"))
    cluster.add(48, quota="a")
    cluster.add(48, quota="b")
    assert cluster.gpus("a", "runtime") == share


def test_a_quota_group_takes_over_from_an_elastic_quota_and_gives_the_group_back():
    cluster = Cluster(elastic("team", 8, namespaces=["ml"]), group("child", 2, parent="team"))
    cluster.add(8, namespace="ml", node_name="n")
    new = cluster.add(namespace="ml")

    def state():
        return cluster.gpus("team", "min"), cluster.gpus("team", "used"), cluster.verdict(new)[1]

    cluster.put(group("team", 9, namespaces=["ml"]))
    assert state() == (9, 8, Reason.FITS)
    assert cluster.problems == {
        "ElasticQuota team": ["the QuotaGroup team takes its place, so this object can be deleted"]
    }
    assert not cluster.engine.view.warning_about("team")
    cluster.put(elastic("team", 7, namespaces=["ml"]))
    assert state() == (9, 8, Reason.FITS)
    cluster.delete("QuotaGroup team")
    assert (state(), cluster.problems) == ((7, 8, Reason.FITS), {})
    cluster.put(group("team", 9, namespaces=["ml"]))
    cluster.delete("ElasticQuota team")
    assert (state(), cluster.problems) == ((9, 8, Reason.FITS), {})


def test_the_quota_group_has_the_name_whatever_the_order_and_a_second_elastic_quota_stands_apart():
    objects = [group("team", 9), elastic("team", 8), elastic("team", 7, namespace="other")]
    for order in itertools.permutations(range(3)):
        cluster = Cluster()
        for number in order:
            objects[number]["metadata"]["uid"] = str(number)
            kind = find_kind(objects[number]["apiVersion"], objects[number]["kind"])
            cluster.objects.put(kind, decode_object(objects[number]))
        cluster.put()
        assert (cluster.gpus("team", "min"), sorted(cluster.problems)) == (9, ["1", "2"])
        assert [name for name in cluster.engine.quota_names() if "team" in name] == ["quotas/team", "team"]


@pytest.mark.parametrize(
    "earlier", [elastic("team", 8), group("team", 8, lendingLimit={"gpu": "1"}, namespaceSelector={})]
)
def test_an_invalid_edit_or_takeover_is_held_through_a_restart_until_it_is_valid(earlier):
    edit = group("team", 9, parent="later")
    cluster = Cluster(earlier, edit)
    before = cluster.engine.view.groups["team"].spec
    edit["status"] = {"invalid": cluster.objects.entries["QuotaGroup team"].note}
    restarted = Cluster(edit)
    assert restarted.engine.view.groups["team"].spec == before
    for each in (cluster, restarted):
        assert each.gpus("team", "min") == 8
        assert each.problems["QuotaGroup team"][0].startswith(
            "parent: parent later does not exist; the spec from"
        )
        each.put(group("later", 9))
        assert (each.gpus("team", "min"), "QuotaGroup team" in each.problems) == (9, False)


@pytest.mark.parametrize(("status", "least"), [({}, 8), ({"observedGeneration": 1}, 9)])
def test_a_restart_finds_the_same_spec_in_force_whichever_kind_is_listed_first(status, least):
    """The QuotaGroup was either made while no server ran, or had taken over before its parent was deleted."""
    objects = [elastic("team", 8), group("team", 9, parent="gone") | {"status": status}]
    for order in itertools.permutations(objects):
        assert Cluster(*order).engine.view.groups["team"].spec.min == ResourceList(gpu=least)


def test_what_if_takes_a_quota_group_for_an_edit_and_an_elastic_quota_for_a_clash():
    cluster = Cluster(elastic("old", 8), group("new", 8))
    specs = (QuotaSpec("old", is_quota_group=True), QuotaSpec("new", namespace="quotas"))
    change = Change(specs, is_of_objects=True)
    assert [(each.group, each.problem) for each in finish(cluster.engine.review(change))] == [
        ("new", "a QuotaGroup has this name")
    ]
    assert change.pruning(each.spec for each in cluster.engine.view.groups.values()).deleted == {"new"}


def test_a_list_beats_a_selector_the_older_selector_wins_and_system_namespaces_are_not_selected():
    cluster = Cluster(selecting("older", team="ml"), selecting("all"), group("lists", namespaces=["listed"]))
    for name, labels in {
        "ml": {"team": "ml"},
        "listed": {"team": "ml"},
        "web": {},
        "kube-system": {},
    }.items():
        cluster.objects.put_namespace(name, labels)
    homes = [cluster.engine.view.group_of_namespace(each) for each in ("ml", "listed", "web", "kube-system")]
    assert (homes, cluster.problems) == (["older", "lists", "all", DEFAULT], {})


def test_pods_follow_their_namespaces_labels_and_never_slip_into_the_default_group():
    cluster = Cluster(group("plain"))
    cluster.add(2, namespace="ml", node_name="n")
    pod = cluster.add(namespace="ml")
    assert cluster.verdict(pod) == (DEFAULT, Reason.FITS)
    cluster.put(selecting("a", team="a"), selecting("b", team="b"))
    assert cluster.verdict(pod)[1] is Reason.UNKNOWN_NAMESPACE
    for name in "ab":
        cluster.objects.put_namespace("ml", {"team": name})
        assert (cluster.verdict(pod), cluster.gpus(name, "used")) == ((name, Reason.FITS), 2)
    cluster.objects.put_namespace("ml", {})
    assert cluster.verdict(pod) == ("b", Reason.GROUP_REMOVED)
    cluster.engine.set_time(301)
    cluster.objects.orphans.expire()
    assert cluster.verdict(pod) == (DEFAULT, Reason.FITS)

    unseen = cluster.add(namespace="unseen")
    cluster.delete("QuotaGroup a")
    assert cluster.verdict(unseen)[1] is Reason.UNKNOWN_NAMESPACE
    cluster.delete("QuotaGroup b")
    assert cluster.verdict(unseen) == (DEFAULT, Reason.FITS)


def test_each_namespace_has_the_group_that_a_fresh_look_would_give_it():
    rng, manager, specs, labels = random.Random(0), GroupQuotaManager(), {}, {}
    selectors = [
        *(None, {}, {"a": "1"}, {"a": "1", "b": "2"}, {"b": "1"}),
        LabelSelector(match_expressions=(Requirement(key="a", operator="NotIn", values=("1",)),)),
    ]
    for namespace in "wxyz":
        manager.apply_pod(QuotaPod(namespace, namespace=namespace, node_name="n"))
    for _ in range(500):
        name, namespace, roll = rng.choice("pqrs"), rng.choice("wxyz"), rng.random()
        if roll < 0.4:
            listed = ("wxyz"["pqrs".index(name)],) * (rng.random() < 0.3)
            specs[name] = QuotaSpec(name, namespaces=listed, namespace_selector=rng.choice(selectors))
            manager.apply_quota(specs[name])
        elif roll < 0.55 and specs.pop(name, None):
            manager.delete_quota(name)
        elif roll < 0.9:
            labels[namespace] = {key: rng.choice("12") for key in "ab" if rng.random() < 0.7}
            manager.apply_namespace(namespace, labels[namespace])
        else:
            labels.pop(namespace, None)
            manager.delete_namespace(namespace)
        for each in "wxyz":
            claims = [
                (each not in spec.namespaces, spec.name)
                for spec in specs.values()
                if each in spec.namespaces
                or (
                    each in labels
                    and spec.namespace_selector
                    and spec.namespace_selector.matches(labels[each])
                )
            ]
            home = min(claims, default=(0, DEFAULT))[1]
            assert f"{each}/{each}" in manager.get_quota(home, include_pods=True).pod_cache


@pytest.mark.parametrize(
    ("own", "koordinators", "expected"), [("a", None, "a"), ("a", "b", "a"), ("", "b", "b")]
)
def test_the_label_fairweir_io_group_comes_before_koordinators(own, koordinators, expected):
    pod = make.pod("pod", quota=koordinators, labels={"fairweir.io/group": own})
    assert pod_from_object(decode_object(pod)).quota == expected
