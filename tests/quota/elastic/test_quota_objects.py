"""Edits of a cluster's ElasticQuota objects never make things worse."""

import itertools
import json
import random

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT, Options, QuotaPod, Reason
from quota.elastic.engine import (
    INVALID_ANNOTATION,
    PAUSE_ANNOTATION,
    Change,
    Engine,
    Veto,
    no_disruption_budgets,
)
from quota.elastic.specs.readers import read_spec
from quota.objects import decode_object
from quota.objects.kinds import ELASTIC_QUOTAS
from quota.steps import finish
from tests.support.reclaim_world import node
from tests.support.sandbox_objects import QUOTA_PREFIX, SandboxObjects

make = SandboxObjects("quotas")


def quota(name, least=0, most=48, weight=None, claims=None, **options):
    notes = {"shared-weight": weight, "namespaces": claims}
    annotations = {QUOTA_PREFIX + key: text for key, text in notes.items() if text}
    return make.quota(
        name, min={"gpu": str(least)}, max={"gpu": str(most)}, annotations=annotations, **options
    )


class Cluster:
    """One node of 48 GPUs, and the objects as an API server would keep them."""

    def __init__(self, *objects):
        self.objects, self.pods, self._serial = {}, [], itertools.count()
        self.restart()
        self.put(*objects)

    def restart(self, order=1):
        options = Options(in_cluster=True, queue=True, system_namespaces=frozenset(["kube-system"]))
        self.engine = Engine(options, reclaim_after=0)
        self.engine.put_node("n", node("n", gpu=48))
        for pod in self.pods:
            self.engine.apply_pod(pod)
        self.put(*list(self.objects.values())[::order])

    def put(self, *objects):
        for each in objects:
            each["metadata"]["uid"] = each["metadata"]["name"]
            self.objects[each["metadata"]["name"]] = each
            self.engine.quota_objects.put(ELASTIC_QUOTAS, decode_object(each))
        finish(self.engine.quota_objects.review())

    def delete(self, name):
        del self.objects[name]
        self.engine.quota_objects.drop(name)
        self.put()

    def write_notes(self):
        for name, entry in self.engine.quota_objects.entries.items():
            if entry.note:
                self.objects[name]["metadata"]["annotations"][INVALID_ANNOTATION] = entry.note
        self.put(*self.objects.values())

    def add(self, count, node_name="n", **fields):
        for serial in itertools.islice(self._serial, count):
            pod = QuotaPod(
                f"p{serial}", requests=ResourceList(gpu=1), node_name=node_name, created=serial, **fields
            )
            self.pods.append(pod)
            self.engine.apply_pod(pod)
        return self.pods[-1]

    def wait(self, seconds):
        self.engine.set_time(seconds)
        self.engine.quota_objects.orphans.expire()

    def victims(self):
        round_, groups = self.engine.reclaim_round(), []
        while plan := finish(round_.next_plan()):
            self.engine.commit(plan)
            groups += [each.group for each in plan.victims]
        return groups

    def limits(self, name):
        summary = self.engine.get_quota(name)
        return summary.min["gpu"].value, summary.max["gpu"].value

    def problems(self, name):
        return self.engine.quota_objects.entries[name].problems

    def ask(self, **fields):
        return self.engine.pre_filter(QuotaPod("new", requests=ResourceList(gpu=1), **fields))


def org():
    team = quota("team", 14, parent="org", claims='["ml"]')
    return Cluster(quota("org", 20, is_parent=True), team, quota("other", 6, parent="org", claims='["web"]'))


TYPOS = {
    "min.gpu: 14 is more than the max of 4": quota("team", 14, 4, parent="org", claims='["ml"]'),
    "-48 is negative": quota("team", 14, -48, parent="org", claims='["ml"]'),
    "parent orq does not exist": quota("team", 14, parent="orq", claims='["ml"]'),
    "other cannot have children": quota("team", 14, parent="other", claims='["ml"]'),
    "more than its own min of 20: team 41, other 6": quota("team", 41, parent="org", claims='["ml"]'),
    "it is not a JSON list": quota("team", 14, parent="org", claims="[ml]"),
    "group other also claims namespace web": quota("team", 14, parent="org", claims='["web"]'),
    "shared-weight: expected JSON": quota("team", 14, parent="org", claims='["ml"]', weight="{"),
    "did you mean parent?": quota("team", 14, claims='["ml"]', labels={QUOTA_PREFIX + "parnet": "org"}),
}


@pytest.mark.parametrize("problem", TYPOS)
def test_the_last_valid_spec_stays_in_force_through_a_restart(problem):
    cluster = org()
    cluster.add(30, namespace="ml")
    before = cluster.engine.view.groups["team"].spec
    cluster.put(json.loads(json.dumps(TYPOS[problem])))
    cluster.write_notes()
    for order in (1, -1, None):
        assert cluster.engine.view.groups["team"].spec == before
        assert problem in cluster.engine.get_quota("team").warning
        assert cluster.problems("team")[0].endswith("the spec from before this edit stays in force")
        assert (cluster.problems("org"), cluster.problems("other"), cluster.victims()) == ([], [], [])
        if order:
            cluster.restart(order)

    cluster.put(quota("team", 14, 28, parent="org", claims='["ml"]'))
    assert (cluster.problems("team"), cluster.victims()) == ([], ["team"] * 2)


@pytest.mark.parametrize("problem", TYPOS)
def test_an_invalid_spec_with_no_earlier_one_causes_no_eviction(problem):
    cluster = org()
    cluster.add(14, quota="team", non_preemptible=True)
    cluster.add(28, quota="team")
    cluster.add(6, quota="other")
    cluster.add(3, node_name="", quota="team")
    cluster.put(TYPOS[problem])
    cluster.restart()
    assert any(problem in text for name in cluster.objects for text in cluster.problems(name))
    assert cluster.victims() == []


def test_a_note_of_a_later_format_is_not_used_and_the_first_format_is():
    in_force = '"inForce":{"labels":{},"annotations":{},"spec":{"min":{"gpu":"14"},"max":{"gpu":"48"}}}'
    for version, limits in ((1, (14, 48)), (2, (4, 4))):
        typo = quota("team", 14, 4)
        typo["metadata"]["annotations"][INVALID_ANNOTATION] = (
            f'{{"version":{version},"problems":[],{in_force}}}'
        )
        assert Cluster(typo).limits("team") == limits


def test_a_repair_that_was_made_while_no_server_ran_outranks_the_note():
    cluster = Cluster(quota("team", 14))
    cluster.put(quota("team", 14, 4))
    cluster.write_notes()
    cluster.objects["team"]["spec"]["max"]["gpu"] = "40"
    cluster.restart()
    assert (cluster.limits("team"), cluster.engine.quota_objects.entries["team"].note) == ((14, 40), None)


def test_a_new_invalid_group_scales_no_other_into_evictions_and_stops_no_reclaim_of_borrowers():
    cluster = Cluster(quota("a", 24), quota("b", 24))
    cluster.add(26, quota="a")
    cluster.add(22, quota="b")
    cluster.put(quota("typo", 480, 48))
    cluster.add(10, node_name="", quota="typo")
    assert cluster.victims() == []

    cluster = Cluster(quota("a", 24), quota("b", 24), quota("lost", parent="nowhere"))
    cluster.add(26, quota="a")
    cluster.add(22, quota="b")
    cluster.add(5, node_name="", quota="b")
    assert cluster.victims() == ["a", "a"]


@pytest.mark.parametrize("removed", ["org", "team"])
def test_use_that_falls_off_the_pool_costs_no_other_group_its_min(removed):
    cluster = Cluster(
        quota("org", is_parent=True), quota("team", parent="org"), quota("a", 24), quota("b", 24)
    )
    borrower = cluster.add(24, quota="team")
    cluster.add(24, quota="a")
    urgent = cluster.add(4, node_name="", quota="b", priority=9)
    cluster.delete(removed)
    assert cluster.victims() == []
    of_a = cluster.pods[24]
    assert cluster.engine.review_preemption(urgent, {"n": [of_a.uid]}).vetoed == {"n": Veto.GUARANTEED}
    if removed == "org":
        assert cluster.engine.review_preemption(urgent, {"n": [borrower.uid]}).vetoed == {
            "n": Veto.GUARANTEED
        }


@pytest.mark.parametrize("seed", range(8))
def test_a_change_of_several_objects_arrives_whole_in_any_order_beside_a_standing_typo(seed):
    cluster = org()
    cluster.put(quota("typo", 2), quota("typo", 2, 1))
    change = [
        quota("org", 40, is_parent=True),
        quota("team", 2, parent="new", claims='["web"]'),
        quota("other", 38, parent="org", claims='["ml"]'),
        quota("new", 2, is_parent=True, parent="org"),
    ]
    for each in random.Random(seed).sample(change, len(change)):
        cluster.put(each)
    groups = cluster.engine.view.groups
    assert all(
        groups[each["metadata"]["name"]].spec == read_spec(decode_object(each)).spec for each in change
    )
    assert [name for name in cluster.objects if cluster.problems(name)] == ["typo"]
    assert cluster.limits("typo") == (2, 48)


def test_an_object_can_be_edited_into_a_tree_of_its_own():
    cluster = Cluster(quota("east"))
    top = quota("east", labels={QUOTA_PREFIX + "tree-id": "east", QUOTA_PREFIX + "is-root": "true"})
    cluster.put(top)
    assert (cluster.engine.get_quota("east").tree, cluster.problems("east")) == ("east", [])


def test_mins_that_are_too_large_from_the_start_are_the_parents_problem():
    cluster = org()
    cluster.put(quota("third", 5, parent="org"))
    assert {name: cluster.problems(name) for name in cluster.objects if cluster.problems(name)} == {
        "org": [
            "min.gpu: the mins of org's children add up to 25, more than its own min of 20: team 14, other 6, third 5"
        ]
    }


def test_a_tree_whose_root_shrinks_below_its_children_still_reclaims():
    def root(gpus):
        labels = {QUOTA_PREFIX + "tree-id": "east", QUOTA_PREFIX + "is-root": "true"}
        made = quota("east", gpus, is_parent=True, labels=labels)
        made["metadata"]["annotations"][QUOTA_PREFIX + "total-resource"] = f'{{"gpu": {gpus}}}'
        return made

    cluster = Cluster(root(48), quota("a", 24, parent="east"), quota("b", 24, parent="east"))
    cluster.add(40, quota="a")
    cluster.add(2, node_name="", quota="b")
    cluster.put(root(40))
    assert (cluster.limits("east"), cluster.problems("east")) == ((40, 48), [])
    assert cluster.victims() == ["a", "a"]

    cluster.put(quota("b", 30, parent="east"))
    assert cluster.limits("b") == (24, 48)


@pytest.mark.parametrize("stop", ["pause", "a typo that is not reviewed yet"])
def test_post_filter_plans_no_eviction_that_reclaim_would_not_make(stop):
    cluster = Cluster(quota("a", 24), quota("b", 24))
    cluster.add(48, quota="a")
    waiting = cluster.add(1, node_name="", quota="b")
    assert len(finish(cluster.engine.plan_for(waiting, no_disruption_budgets)).victims) == 1
    edit = quota("a", 24) if stop == "pause" else quota("a", 24, 4)
    edit["metadata"]["uid"] = "another"
    edit["metadata"]["annotations"][PAUSE_ANNOTATION] = str(stop == "pause").lower()
    cluster.engine.quota_objects.drop("a")
    cluster.engine.quota_objects.put(ELASTIC_QUOTAS, decode_object(edit))
    assert finish(cluster.engine.plan_for(waiting, no_disruption_budgets)) is None


@pytest.mark.parametrize("loss", ["deleted", "unclaimed"])
def test_a_namespace_that_loses_its_group_waits_for_the_grace_period(loss):
    cluster = Cluster(quota("interns", 0, 3, claims='["interns", "kube-system"]'))
    waiting = cluster.add(1, node_name="", namespace="interns")
    cluster.delete("interns") if loss == "deleted" else cluster.put(
        quota("interns", 0, 3, claims='["intern"]')
    )
    cluster.wait(299)
    decision = cluster.engine.pre_filter(waiting)
    assert (decision.reason, decision.quota, decision.reason.never) == (
        Reason.GROUP_REMOVED,
        "interns",
        False,
    )
    assert not cluster.ask(namespace="interns", quota=DEFAULT).fits
    assert cluster.ask(namespace="kube-system").fits
    assert cluster.ask(namespace="never-claimed").fits
    cluster.wait(300)
    assert cluster.engine.pre_filter(waiting).fits


def test_a_group_that_comes_back_under_a_new_name_takes_the_backlog_at_once():
    cluster = Cluster(quota("old", 0, 3, claims='["interns"]'))
    cluster.add(2, namespace="interns")
    cluster.delete("old")
    cluster.put(quota("new", 0, 3, claims='["interns"]'))
    assert cluster.ask(namespace="interns").fits
    cluster.add(1, namespace="interns")
    assert cluster.ask(namespace="interns").reason is Reason.OVER_MAX


def test_a_forecast_shows_the_evictions_that_a_repair_would_set_off():
    cluster = Cluster(quota("team", 14, 4))
    cluster.add(10, quota="team")

    def evicted(*objects):
        change = Change(tuple(read_spec(decode_object(each)).spec for each in objects))
        return finish(cluster.engine.simulate_change(change, no_disruption_budgets, 100)).evicted.total

    assert evicted(quota("unrelated")) == 0
    assert evicted(quota("team", 4, 4)) == 6


@pytest.mark.parametrize(("value", "paused_by"), [("true", "quotas/a"), ("yes", "quotas/a"), ("false", "")])
def test_any_value_but_false_pauses_evictions_even_on_an_invalid_object(value, paused_by):
    cluster = Cluster(quota("a", 9, 1))
    cluster.objects["a"]["metadata"]["annotations"][PAUSE_ANNOTATION] = value
    cluster.put(cluster.objects["a"])
    assert cluster.engine.quota_objects.paused_by == paused_by
    cluster.delete("a")
    assert cluster.engine.quota_objects.paused_by == ""


def test_a_weight_that_omits_a_resource_takes_it_from_max():
    weight = {QUOTA_PREFIX + "shared-weight": '{"gpu": 2}'}
    spec = read_spec(decode_object(make.quota("a", max={"gpu": "8", "cpu": "40"}, annotations=weight))).spec
    assert spec.shared_weight == ResourceList(gpu=2, cpu=40)
