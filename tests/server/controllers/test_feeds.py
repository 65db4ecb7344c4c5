"""Objects that a real API server would not accept, and times that a test cannot wait for."""

import json
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from quota import ResourceList
from quota.elastic import ROOT, QuotaPod, Reason
from quota.elastic.engine import no_disruption_budgets
from quota.objects.kinds import ELASTIC_QUOTAS, NODES, PODS
from quota.steps import finish
from server.service.settings import ReclaimMode
from tests.support.inside import reclaimer_of
from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.waiting import eventually


def dated(obj, year):
    obj["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return obj


def decide(server, **fields):
    return server.state.engine.pre_filter(QuotaPod("new", requests=ResourceList(cpu=1), **fields))


def pool(server):
    return server.state.engine.get_quota(ROOT).runtime["cpu"].value


def warnings(api):
    return [json.loads(call.body)["message"] for call in api.calls(verb="POST")]


@pytest.mark.parametrize("order", [1, -1])
async def test_the_older_of_two_objects_has_the_name_until_it_goes(api, make, follow, order):
    older = dated(make.quota("team", namespace="z", max={"cpu": "4"}), 2020)
    younger = dated(make.quota("team", namespace="a", max={"cpu": "9"}, namespaces=["mine"]), 2021)
    for quota in [older, younger][::order]:
        api.put(quota)
    api.put(make.pod("running", {"cpu": "5"}, namespace="mine", nodeName="ml-node"))
    server = await follow()
    manager = server.state.engine
    assert manager.get_quota("team").max == ResourceList(cpu=4)
    assert (
        decide(server, namespace="mine").message
        == "quota group a/team is invalid: the older ElasticQuota z/team has the name team"
    )
    assert pool(server) == 95

    api.delete(ELASTIC_QUOTAS, "z", "team")
    await eventually(lambda: manager.get_quota("team").max, equals=ResourceList(cpu=9))
    assert (manager.get_quota("team").used, pool(server)) == (ResourceList(cpu=5), 100)
    assert "a/team" not in manager.quota_names()


async def test_an_unreadable_object_stops_its_own_group_only_until_it_is_mended(api, make, follow):
    api.put(make.quota("good", max={"cpu": "4"}))
    api.put(make.quota("bad", max={"memory": "4GB"}))
    server = await follow()
    assert decide(server, quota="good").fits
    assert "spec.max: memory: '4GB' is not a quantity" in decide(server, quota="bad").message

    api.put(make.quota("bad", max={"memory": "4Gi"}))
    await eventually(lambda: decide(server, quota="bad").fits)
    api.put(make.quota("bad", max={"memory": "5GB"}))
    engine = server.state.engine
    await eventually(lambda: "'5GB' is not a quantity" in engine.get_quota("bad").warning)
    api.put(make.quota("bad", min={"memory": "6Gi"}, max={"memory": "5Gi"}))
    await eventually(lambda: "6Gi is more than the max" in engine.get_quota("bad").warning)
    assert engine.get_quota("bad").max == ResourceList(memory="4Gi")
    assert decide(server, quota="bad").fits
    api.delete(ELASTIC_QUOTAS, "ml", "bad")
    await eventually(lambda: decide(server, quota="bad").reason, equals=Reason.UNKNOWN_GROUP)


async def test_mins_that_add_up_to_too_much_are_scaled_and_warned_of_once(api, make, follow):
    api.put(make.quota("department", min={"cpu": "10"}, max={"cpu": "10"}, is_parent=True))
    for name, least in (("a", "10"), ("b", "10")):
        api.put(make.quota(name, parent="department", min={"cpu": least}))
        api.put(make.pod(name, {"cpu": "10"}, quota=name))
    server = await follow()
    assert [server.state.engine.get_quota(name).runtime for name in "ab"] == [ResourceList(cpu=5)] * 2
    first = "min.cpu: the mins of department's children add up to 20, more than its own min of 10: a 10, b 10"
    await eventually(lambda: warnings(api), equals=[first])

    api.put(
        make.quota(
            "a", parent="department", min={"cpu": "10"}, annotations={QUOTA_PREFIX + "shared-weight": "{"}
        )
    )
    await eventually(lambda: len(warnings(api)), equals=2)
    assert warnings(api)[1].startswith("shared-weight: expected JSON")


async def test_a_tree_takes_its_capacity_out_of_the_default_trees(api, make, follow):
    labels = {QUOTA_PREFIX + "tree-id": "zone", QUOTA_PREFIX + "is-root": "true"}
    total = {QUOTA_PREFIX + "total-resource": '{"cpu": "30"}'}
    api.put(make.quota("leaf", parent="top"))
    api.put(make.quota("top", max={"cpu": "1000"}, is_parent=True, labels=labels, annotations=total))
    api.put(make.pod("wants-more", {"cpu": "50"}, quota="leaf"))
    server = await follow()
    leaf = server.state.engine.get_quota("leaf")
    assert (leaf.tree, leaf.runtime, pool(server)) == ("zone", ResourceList(cpu=30), 70)


async def test_a_node_stops_adding_capacity_five_minutes_after_it_was_last_ready(
    api, make, follow, monkeypatch
):
    now = datetime.now(UTC)
    monkeypatch.setattr("server.feeds.nodes.clock", SimpleNamespace(now=lambda: now.timestamp()))

    def unready(name, seconds):
        node, since = make.node(name), now - timedelta(seconds=seconds)
        node["status"]["conditions"] = [
            {"type": "Ready", "status": "Unknown", "lastTransitionTime": since.isoformat()}
        ]
        return node

    api.put(unready("blip", 10))
    api.put(make.pod("stranded", {"cpu": "7"}, quota="team", nodeName="ml-dead"))
    api.put(make.quota("team", max={"cpu": "50"}))
    server = await follow()
    assert pool(server) == 207
    api.put(unready("dead", 299.9))
    await eventually(lambda: pool(server), equals=300)
    now += timedelta(seconds=0.2)
    await eventually(lambda: pool(server), equals=207)
    api.delete(NODES, "", "ml-blip")
    await eventually(lambda: pool(server), equals=107)


async def test_a_bound_pod_padded_with_empty_requests_still_counts(api, make, follow):
    padding = {f"example.com/r{number}": "0" for number in range(1100)}
    api.put(make.pod("padded", {"cpu": "50", **padding}, nodeName="ml-node"))
    assert pool(await follow()) == 50


async def test_a_bound_pod_past_the_limits_counts_for_a_resource_that_is_shared_later(api, make, follow):
    made_up = {f"example.com/r{number}": "1" for number in range(1000)}
    api.put(make.pod("padded", {"gpu": "8", **made_up}, quota="team", nodeName="ml-node"))
    engine = (await follow()).state.engine
    api.put(make.quota("team", max={"gpu": "8"}))
    await eventually(lambda: "team" in engine.view.groups)
    assert engine.get_quota("team").used == ResourceList(gpu=8)


async def test_the_first_answer_is_by_a_repair_that_was_made_while_no_server_ran(api, make, follow):
    note = '{"version":1,"problems":[],"inForce":{"spec":{"max":{"cpu":"48"}}}}'
    api.put(make.quota("team", max={"cpu": "4"}, annotations={"fairweir.io/invalid": note}))
    assert (await follow()).state.engine.get_quota("team").max == ResourceList(cpu=4)


async def test_a_huge_pod_on_a_node_that_does_not_exist_lowers_no_runtime(api, make, follow):
    api.put(make.quota("team", max={"cpu": "100"}))
    api.put(make.pod("wants", {"cpu": "100"}, quota="team"))
    api.put(make.pod("huge", {"cpu": "1000"}, nodeName="no-such-node"))
    assert (await follow()).state.engine.get_quota("team").runtime == ResourceList(cpu=100)


async def test_control_characters_in_an_invalid_object_are_escaped_in_its_event_and_note(api, make, follow):
    for name in "ab":
        api.put(make.quota(name, max={"cpu": "4"}, namespaces=["\x1b[2J\u202eml"]))
    await follow()
    (message,) = await eventually(lambda: warnings(api))
    assert message == r"namespaces: group a also claims namespace \x1b[2J\u202eml"
    patch = await eventually(lambda: [each for each in api.calls(verb="PATCH") if b"invalid" in each.body])
    assert json.loads(patch[0].body)["metadata"]["annotations"]["fairweir.io/invalid"].isprintable()


async def test_setting_the_clock_ends_no_wait(api, make, follow, monkeypatch):
    api.put(make.quota("team", max={"cpu": "1"}))
    api.put(make.pod("over", {"cpu": "2"}, quota="team", nodeName="ml-node"))
    server = await follow(reclaim=ReclaimMode.ON, reclaim_after=600)
    blocked = reclaimer_of(server.state.engine)
    await eventually(lambda: "team" in blocked.blocked)
    blip = make.node("blip")
    blip["status"]["conditions"] = [
        {"type": "Ready", "status": "False", "lastTransitionTime": datetime.now(UTC).isoformat()}
    ]

    wall = time.time
    monkeypatch.setattr(time, "time", lambda: wall() + 3600)
    rounds = blocked.blocked
    api.put(blip)
    await eventually(lambda: pool(server), equals=200)
    await eventually(lambda: blocked.blocked is not rounds)
    assert ("team" in blocked.blocked, blocked.evicted) == (True, set())


async def test_a_standby_counts_a_waiting_gang_and_forgets_one_that_has_gone(api, make, follow):
    api.put(make.quota("team", max={"cpu": "100"}))
    state = (await follow()).state
    state.standby = "another replica leads"
    declared = {"fairweir.io/gang": "train", "fairweir.io/gang-size": "2"}
    for name in "ab":
        api.put(make.pod(name, quota="team", annotations=declared))
    await eventually(lambda: state.engine.get_quota("team").request, equals=ResourceList(cpu=2))
    for name in "ab":
        api.delete(PODS, "ml", name)
    await eventually(lambda: dict(state.engine.view.gangs), equals={})


async def test_a_restart_does_not_change_which_pods_of_one_second_are_evicted(api, make, follow):
    def put(name, cpu="25", quota="borrower", **spec):
        pod = dated(make.pod(name, {"cpu": cpu}, quota=quota, **spec), 2020)
        pod["metadata"]["uid"] = {"a": "4", "b": "3", "c": "2", "d": "1"}.get(name, name)
        api.put(pod)

    def victims(server):
        engine = server.state.engine
        plan = finish(engine.plan_for(engine.view.pods["owed"].pod, no_disruption_budgets))
        return sorted(each.pod.name for each in plan.victims)

    api.put(make.quota("borrower", max={"cpu": "100"}))
    api.put(make.quota("owner", min={"cpu": "50"}, max={"cpu": "100"}))
    first = await follow()
    for node in ({}, {"nodeName": "ml-node"}):
        for name in "dbca":
            put(name, **node)
    put("owed", "50", "owner")
    await eventually(lambda: "owed" in first.state.engine.view.pods)
    assert victims(first) == victims(await follow()) == ["c", "d"]
