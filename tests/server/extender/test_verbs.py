"""The verbs, answered in the server's process and through gRPC alike."""

import io
import json
import math
from contextlib import AsyncExitStack

import pytest

from quota import ResourceList
from quota.elastic import ROOT, Flavor, QuotaPod, QuotaSpec
from quota.elastic.engine import Plan
from quota.elastic.model.node import NodeInfo
from server.app.address import Address
from server.app.extender import serving_extender
from server.service import clock
from tests.support.inside import state_of
from tests.support.local_server import local_server, state_with
from tests.support.sandbox_objects import QUOTA_PREFIX

NODES = ["n1", "n2"]


@pytest.fixture(params=["in-process", "over-grpc"])
async def start(request):
    async with AsyncExitStack() as stack:

        async def started(shadow=False):
            groups = [QuotaSpec(name, min={"cpu": 4}, max={"cpu": 6}) for name in ("team", "other")]
            server = await stack.enter_async_context(local_server(state_with(*groups, cpu=8, shadow=shadow)))
            url = server.extender_url
            if request.param == "over-grpc":
                extender = serving_extender(server.address, Address("127.0.0.1", 0), shadow)
                url = f"http://{await stack.enter_async_context(extender)}"

            async def post(verb, status=200, **body):
                text = json.dumps(body).replace('"DEEP"', '{"f:a":' * 9000 + "{}" + "}" * 9000)
                async with server.http.post(f"{url}/{verb}", data=io.StringIO(text)) as reply:
                    assert reply.status == status, await reply.text()
                    return await reply.json()

            return post, server.state

        yield started


def pod(uid, cpu, **spec):
    metadata = {
        "uid": uid,
        "namespace": "ml",
        "name": uid,
        "labels": {QUOTA_PREFIX + "name": "team"},
        "managedFields": [{}],
    }
    return {
        "metadata": metadata,
        "spec": {"containers": [{"resources": {"requests": {"cpu": str(cpu)}}}], **spec},
    }


def run(state, uid, quota, cpu, node="n1", **fields):
    state.engine.apply_pod(
        QuotaPod(uid, quota=quota, requests=ResourceList(cpu=cpu), node_name=node, **fields)
    )


def victims(**uids):
    return {node: {"Pods": [{"UID": uid}], "NumPDBViolations": 0} for node, uid in uids.items()}


async def test_filter_reserves_once_and_refuses_with_a_message_that_does_not_change(start):
    post, state = await start()
    for _ in range(2):
        assert await post("filter", Pod=pod("a", 4), Nodes=None, NodeNames=NODES) == {"NodeNames": NODES}
    assert state.engine.get_quota("team").used == ResourceList(cpu=4)

    message = "fairweir: quota group team would exceed its max for cpu (6)"
    refusal = {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(NODES, message)}
    assert await post("filter", Pod=pod("b", 3), NodeNames=NODES) == refusal
    run(state, "c", "team", 1)
    assert await post("filter", Pod=pod("b", 3), NodeNames=NODES) == refusal


async def test_filter_answers_in_whole_nodes_when_asked_in_them(start):
    post, _ = await start()
    nodes = {"items": [{"metadata": {"name": name}, "status": {"images": []}} for name in NODES]}
    assert await post("filter", Pod=pod("a", 1), Nodes=nodes, NodeNames=None) == {"Nodes": nodes}
    refusal = await post("filter", Pod=pod("b", 7), Nodes=nodes, NodeNames=None)
    assert (refusal["Nodes"], list(refusal["FailedAndUnresolvableNodes"])) == ({"items": []}, NODES)


async def test_a_pod_with_a_claim_is_held_for_as_long_as_the_scheduler_may_wait(start):
    post, state = await start()
    await post("filter", Pod=pod("plain", 1), NodeNames=NODES)
    await post(
        "filter",
        Pod=pod("claim", 1, volumes=[{"persistentVolumeClaim": {"claimName": "c"}}]),
        NodeNames=NODES,
    )
    assert [each.uid for each in state.engine.expire_holds(clock.now() + 600)] == ["plain"]


async def test_a_pod_that_cannot_be_read_is_refused_since_an_error_could_be_ignored(start):
    post, _ = await start()
    reply = await post("filter", Pod=pod("a", "1e999"), NodeNames=NODES)
    assert "Error" not in reply
    assert "out of range" in reply["FailedAndUnresolvableNodes"]["n1"]


async def test_a_pod_past_a_limit_is_refused_before_the_watch_has_shown_it(start):
    post, _ = await start()
    reply = await post("filter", Pod=pod("a", 1, tolerations=[{"key": "k"}] * 300), NodeNames=NODES)
    assert reply["FailedAndUnresolvableNodes"]["n1"] == (
        "fairweir: the pod is too complex to judge: it has 300 tolerations, and the most is 128"
    )


async def test_shadow_mode_lets_a_pod_past_a_limit_through(start):
    post, _ = await start(shadow=True)
    reply = await post("filter", Pod=pod("a", 1, tolerations=[{"key": "k"}] * 300), NodeNames=NODES)
    assert reply["NodeNames"] == NODES


def with_env(value, cpu):
    made = pod("a", cpu)
    made["spec"]["containers"][0]["env"] = [{"name": "A", "value": value}]
    return made


@pytest.mark.parametrize("value", ["," * 1_100_000, '\\",' * 1_100_000], ids=["commas", "quotes"])
async def test_text_in_a_pod_counts_for_no_limit(start, value):
    post, _ = await start()
    refusal = await post("filter", Pod=with_env(value, 7), NodeNames=NODES)
    assert "its max for cpu" in refusal["FailedAndUnresolvableNodes"]["n1"]
    assert await post("filter", Pod=with_env(value, 1), NodeNames=NODES) == {"NodeNames": NODES}


AWKWARD = {
    "quantity": lambda: pod("a", "1e999"),
    "values": lambda: pod(
        "a", 7, containers=[*pod("a", 7)["spec"]["containers"], {"args": [""] * 1_000_000}]
    ),
    "nesting": lambda: {**pod("a", 7), "metadata": {**pod("a", 7)["metadata"], "managedFields": ["DEEP"]}},
    "timestamp": lambda: {
        **pod("a", 7),
        "metadata": {"uid": "a", "deletionTimestamp": "99999-01-01T00:00:00Z"},
    },
    "resources": lambda: pod(
        "a",
        7,
        initContainers=[
            {"resources": {"requests": {f"{c}.io/r{n}": "1" for n in range(1000)}}} for c in "ab"
        ],
    ),
}


@pytest.mark.parametrize("kind", AWKWARD)
async def test_no_pod_past_its_max_gets_an_answer_that_could_be_ignored(start, kind):
    post, state = await start()
    run(state, "own", "team", 1)
    reply = await post("filter", Pod=AWKWARD[kind](), NodeNames=NODES)
    assert not reply.get("Error")
    assert not reply.get("NodeNames")
    reply = await post("preempt", Pod=AWKWARD[kind](), NodeNameToMetaVictims=victims(n1="own"))
    assert not reply.get("NodeNameToMetaVictims")


async def test_a_victim_that_cannot_be_read_is_still_protected(start):
    post, state = await start()
    run(state, "safe", "other", 1, non_preemptible=True)
    victim = {"metadata": {"uid": "safe", "deletionTimestamp": "99999-01-01T00:00:00Z"}}
    reply = await post("preempt", Pod=pod("a", 1), NodeNameToVictims={"n1": {"Pods": [victim]}})
    assert reply == {"NodeNameToMetaVictims": {}}


async def test_a_pod_on_which_the_engine_fails_is_refused(start, monkeypatch, caplog):
    post, state = await start()
    for call in ("reserve_among", "review_preemption"):
        monkeypatch.setattr(type(state.engine), call, lambda *_: 1 / 0)
    reply = await post("filter", Pod=pod("a", 1), NodeNames=NODES)
    assert "could not judge the pod" in reply["FailedAndUnresolvableNodes"]["n1"]
    reply = await post("preempt", Pod=pod("a", 1), NodeNameToMetaVictims=victims(n1="x"))
    assert reply == {"NodeNameToMetaVictims": {}}
    assert "ZeroDivisionError" in caplog.text


async def test_a_refusal_is_short_since_each_node_repeats_it(start):
    post, state = await start()
    many = {f"example.com/{'r' * 50}{number}": "1" for number in range(30)}
    state.engine.apply_quotas([QuotaSpec("team", max=dict.fromkeys(many, 0))])
    reply = await post(
        "filter", Pod=pod("a", 0, containers=[{"resources": {"requests": many}}]), NodeNames=NODES
    )
    assert "its max for example.com/r" in (message := reply["FailedAndUnresolvableNodes"]["n1"])
    assert len(message) < 1000


async def test_being_unavailable_is_an_error(start):
    post, state = await start()
    state.standby = "a standby"
    assert await post("filter", Pod=pod("a", 1), NodeNames=NODES) == {
        "Error": "fairweir is unavailable: a standby"
    }
    assert (
        "a standby"
        in (await post("preempt", 503, Pod=pod("a", 1), NodeNameToMetaVictims=victims(n1="x")))["Error"]
    )


async def test_in_shadow_mode_every_pod_passes_always(start):
    post, state = await start(shadow=True)
    run(state, "safe", "other", 1, non_preemptible=True)
    for state.standby in (None, "a standby"):
        for cpu in (7, "1e999"):
            assert await post("filter", Pod=pod("a", cpu), NodeNames=NODES) == {"NodeNames": NODES}
        reply = await post("preempt", Pod=pod("a", 7), NodeNameToMetaVictims=victims(n1="safe"))
        assert reply == {"NodeNameToMetaVictims": victims(n1="safe")}
    assert [refusal.pod.uid for refusal in state.journal.recent_refusals] == ["a"]


async def test_preempt_keeps_only_the_nodes_where_the_pod_would_then_pass(start):
    post, state = await start()
    run(state, "own", "team", 4, "n1")
    run(state, "guaranteed", "other", 4, "n2")
    candidates = victims(n1="own", n2="guaranteed")
    reply = await post(
        "preempt", Pod=pod("a", 4, priority=9), NodeNameToVictims=None, NodeNameToMetaVictims=candidates
    )
    assert reply == {"NodeNameToMetaVictims": victims(n1="own")}
    assert await post("preempt", Pod=pod("b", 5, priority=9), NodeNameToMetaVictims=candidates) == {
        "NodeNameToMetaVictims": {}
    }
    too_large = pod("c", 5, priority=2_000_000_000)
    assert await post("preempt", Pod=too_large, NodeNameToMetaVictims=candidates) == {
        "NodeNameToMetaVictims": {}
    }
    critical = pod("d", 2, priority=2_000_000_000)
    assert await post("preempt", Pod=critical, NodeNameToMetaVictims=candidates) == {
        "NodeNameToMetaVictims": candidates
    }


async def test_preempt_answers_in_uids_when_asked_in_whole_pods(start):
    post, state = await start()
    run(state, "own", "team", 6)
    whole = {"n1": {"Pods": [pod("own", 6)], "NumPDBViolations": 0}}
    assert await post("preempt", Pod=pod("a", 4), NodeNameToVictims=whole) == {
        "NodeNameToMetaVictims": victims(n1="own")
    }


async def test_bind_never_claims_success_without_a_cluster(start):
    post, _ = await start()
    assert (
        "in a cluster" in (await post("bind", PodName="a", PodNamespace="ml", PodUID="a", Node="n1"))["Error"]
    )


@pytest.mark.parametrize("verb", ["filter", "preempt", "bind"])
async def test_a_body_with_no_pod_is_a_bad_request(start, verb):
    post, _ = await start()
    assert "Pod" in (await post(verb, 400, pod_name="a"))["Error"]


async def test_preempt_counts_what_a_default_group_victim_gives_back_to_the_pool(start):
    post, state = await start()
    run(state, "unlabelled", "", 8)
    reply = await post("preempt", Pod=pod("a", 4, priority=9), NodeNameToMetaVictims=victims(n1="unlabelled"))
    assert reply == {"NodeNameToMetaVictims": victims(n1="unlabelled")}
    assert state.engine.get_quota(ROOT).runtime.is_zero()


async def test_a_pod_keeps_off_a_node_that_was_freed_for_another_and_holds_nothing_if_none_is_left(start):
    post, state = await start()
    for name in NODES:
        state_of(state.engine).put_node(name, NodeInfo(name, ResourceList(cpu=4)))
    run(state, "nominee", "other", 4, node="")
    state.engine.commit(Plan("other", state.engine.view.pods["nominee"].pod, "n1", (), (), (), math.inf))
    assert (await post("filter", Pod=pod("a", 1), NodeNames=NODES))["NodeNames"] == ["n2"]
    reply = await post("filter", Pod=pod("a", 1), NodeNames=["n1"])
    assert "kept for another pod" in reply["FailedAndUnresolvableNodes"]["n1"]
    assert not state.engine.get_quota("team").used


async def test_a_hold_that_is_relabelled_past_a_max_does_not_pass_again(start):
    post, state = await start()
    run(state, "running", "team", 6)
    state.engine.reserve(QuotaPod("a", namespace="ml", quota="other", requests=ResourceList(cpu=1)))
    run(state, "a", "team", 1, node="", namespace="ml")
    assert (await post("filter", Pod=pod("a", 1), NodeNames=NODES))["NodeNames"] == []


async def test_a_pod_gets_a_flavor_of_the_offered_nodes_and_the_others_are_told_so(start):
    post, state = await start()
    state.engine.set_flavors(Flavor(name, node_labels={"model": name}) for name in "xy")
    state.engine.apply_quota(QuotaSpec("team", max={"cpu": 6, "cpu@x": 2}))
    for name, model in zip(NODES, "xy", strict=True):
        state.engine.put_node(name, NodeInfo(name, ResourceList(cpu=4), {"model": model}))
    assert await post("filter", Pod=pod("a", 1), NodeNames=NODES) == {
        "NodeNames": ["n1"],
        "FailedAndUnresolvableNodes": {
            "n2": "fairweir: this node is not of the flavor that the pod was given quota for"
        },
    }
    assert await post("filter", Pod=pod("b", 1), NodeNames=["n2"]) == {"NodeNames": ["n2"]}
    assert state.engine.get_quota("team").used == ResourceList({"cpu": 2, "cpu@x": 1, "cpu@y": 1})
