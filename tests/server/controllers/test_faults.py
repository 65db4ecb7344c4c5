"""The whole server, while its API server misbehaves."""

import json
import math

import grpc
import pytest

from quota.elastic import DEFAULT
from quota.objects.kinds import PODS
from server.controllers.events import Events
from server.controllers.reclaim import Evictor
from server.rpc.generated.quota_pb2 import GetQuotaRequest, SetCapacityRequest
from server.rpc.generated.scheduler_pb2 import BindRequest, Pod, PreFilterRequest, ReserveRequest
from server.service.settings import ReclaimMode
from tests.support.inside import reclaimer_of, state_of
from tests.support.realistic_pods import load_pods
from tests.support.scripted_faults import SILENCE, Refuse, Reply, Stream
from tests.support.waiting import eventually

POD_PATH = "/api/v1/namespaces/ml/pods/a"


def used(server, name="team"):
    return server.state.engine.get_quota(name).used.amounts.get("cpu", 0) // 1000


def reserve(server, name, cpu):
    pod = Pod(uid=f"uid-ml-{name}", namespace="ml", name=name, quota="team", requests={"cpu": str(cpu)})
    return server.scheduler.Reserve(ReserveRequest(pod=pod))


async def code_of(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value.code()


async def assert_unavailable(server, make):
    assert await code_of(reserve(server, "a", 1)) is grpc.StatusCode.UNAVAILABLE
    assert await code_of(server.quotas.GetQuota(GetQuotaRequest(name=DEFAULT))) is grpc.StatusCode.UNAVAILABLE
    async with server.http.post(
        f"{server.extender_url}/filter", json={"Pod": make.pod("a"), "NodeNames": ["n"]}
    ) as reply:
        assert list(await reply.json()) == ["Error"]
    async with server.http.get(f"{server.http_url}/readyz") as reply:
        assert reply.status == 503


async def adds_gates(server):
    async with server.http.get(f"{server.http_url}/readyz/webhook") as reply:
        return reply.status == 200


async def test_nothing_is_answered_until_the_first_sync(api, make, follow):
    api.always(PODS, "list", Refuse(500))
    server = await follow(ready=False)
    await assert_unavailable(server, make)
    assert not await adds_gates(server)
    api.always(PODS, "list", None)
    await eventually(server.state.unready, equals=None)
    assert (
        await code_of(server.quotas.SetCapacity(SetCapacityRequest())) is grpc.StatusCode.FAILED_PRECONDITION
    )


async def test_a_watch_that_stays_silent_makes_the_server_unavailable(api, make, follow):
    """Case C2."""
    api.put(make.quota("team", max={"cpu": "9"}))
    api.script(PODS, "watch", Stream(3, "hang"))
    api.always(PODS, "watch", SILENCE)
    server = await follow(stale_after=3)
    assert await adds_gates(server)
    versions = [api.put(make.pod(f"pod-{n}", quota="team", nodeName="ml-node")) for n in range(4)]
    await eventually(lambda: used(server), equals=3)
    await eventually(server.state.unready)
    await assert_unavailable(server, make)
    assert await adds_gates(server)

    api.always(PODS, "watch", None)
    await eventually(lambda: (used(server), server.state.unready()), equals=(4, None))
    assert api.calls(PODS, "watch")[1].query["resourceVersion"] == versions[2]
    assert len(api.calls(PODS, "list")) == 1


async def test_a_relist_takes_use_from_five_to_three_and_never_lower(api, make, follow):
    """Case C3."""
    api.put(make.quota("team", max={"cpu": "9"}))
    for number in range(5):
        api.put(make.pod(f"pod-{number}", quota="team", nodeName="ml-node"))
    server, seen = await follow(), []
    server.state.cluster.cache.subscribe(PODS, lambda *_: seen.append(used(server)))
    api.compact(PODS, lambda: [api.delete(PODS, "ml", f"pod-{number}") for number in (0, 1)])
    await eventually(lambda: seen, equals=[4, 3])


async def test_calls_are_answered_all_through_a_relist_of_twenty_thousand_pods(api, follow):
    """Case C4. The benchmark measures how promptly."""
    server, changes, answered_at = await follow(), [], set()
    server.state.cluster.cache.subscribe(PODS, lambda *_: changes.append(None))
    api.compact(PODS, lambda: load_pods(api, 20_000))
    while len(changes) < 20_000:
        assert (await server.scheduler.PreFilter(PreFilterRequest(pod=Pod(uid="a")))).decision.fits
        answered_at.add(len(changes))
    # More often than once a page, which is 500 pods.
    assert len(answered_at) > 40


@pytest.mark.parametrize(("node", "still_used"), [("ml-node", 4), ("", 0)])
async def test_a_hold_outlasts_a_watch_that_has_not_shown_the_binding(api, make, follow, node, still_used):
    api.put(make.quota("team", max={"cpu": "4"}))
    pod = make.pod("a", nodeName=node)
    pod["metadata"]["uid"] = "uid-ml-a"
    api.always(POD_PATH, "list", Reply(json.dumps(pod).encode()))
    server = await follow(hold_time=0.05)
    assert (await reserve(server, "a", 4)).decision.fits
    await eventually(lambda: server.state.journal.expired_holds or len(api.calls(POD_PATH)) > 2)
    assert used(server) == still_used


@pytest.mark.parametrize("status", [401, 403, 429, 503])
async def test_a_hold_is_kept_while_the_api_server_will_not_say_whether_it_bound(api, make, follow, status):
    api.put(make.quota("team", max={"cpu": "4"}))
    api.always(POD_PATH, "list", Refuse(status))
    server = await follow(hold_time=0.05)
    assert (await reserve(server, "a", 4)).decision.fits
    await eventually(lambda: server.state.journal.expired_holds or len(api.calls(POD_PATH)) > 2)
    assert used(server) == 4


async def test_bind_checks_again_where_the_hold_was_lost(api, make, follow):
    api.put(make.quota("team", max={"cpu": "4"}))
    for name in "ab":
        api.put(make.pod(name, {"cpu": "3"}, quota="team"))
    server = await follow()

    async def bind(name):
        request = BindRequest(uid=f"uid-ml-{name}", namespace="ml", name=name, node_name="ml-node")
        return (await server.scheduler.Bind(request)).refusal

    assert await bind("a") == ""
    assert "would exceed its max" in await bind("b")
    assert "no hold" in await bind("never-seen")
    assert [call.path for call in api.calls(verb="POST")] == [f"{POD_PATH}/binding"]


async def test_bind_refuses_a_node_of_a_flavor_that_the_group_has_no_quota_for_any_more(api, make, follow):
    for model in "xy":
        api.put(make.flavor(model))
        api.put(make.node(model, {"example.com/gpu": "4"}, labels={"model": model}))
    api.put(make.group("team", max={"example.com/gpu@y": 1}))
    for name in "ab":
        api.put(make.pod(name, {"example.com/gpu": "1"}, quota="team"))
    server = await follow()

    async def bind(name):
        request = BindRequest(uid=f"uid-ml-{name}", namespace="ml", name=name, node_name="ml-y")
        return (await server.scheduler.Bind(request)).refusal

    assert await bind("a") == ""
    assert "no quota for this node's flavor" in await bind("b")
    assert [call.path for call in api.calls(verb="POST")] == [f"{POD_PATH}/binding"]


async def test_a_wake_up_that_fails_is_tried_again_with_a_new_value(api, make, follow):
    api.put(make.quota("team", max={"cpu": "1"}))
    api.put(make.pod("a", {"cpu": "2"}, quota="team"))
    api.script(POD_PATH, "PATCH", Refuse(500))
    server = await follow(write_status=False)
    assert not (await reserve(server, "a", 2)).decision.fits
    api.put(make.quota("team", max={"cpu": "2"}))
    await eventually(lambda: server.state.journal.wake_ups, equals=1)
    assert len({call.body for call in api.calls(verb="PATCH")}) == 2


@pytest.mark.parametrize("shadow", [False, True])
async def test_an_unused_nomination_is_cleared_until_that_works_but_not_in_shadow_mode(
    api, make, follow, monkeypatch, shadow
):
    monkeypatch.setattr("quota.elastic.queue.unused_nominations.TIME_TO_USE", 0)
    monkeypatch.setattr("quota.elastic.queue.unused_nominations._LOOK_EVERY", 0)
    monkeypatch.setattr("quota.elastic.queue.preemptors.TIME_TO_BIND", 0.3)
    api.put(make.quota("team", max={"cpu": "1"}))
    api.put(make.pod("a", quota="team") | {"status": {"nominatedNodeName": "ml-node"}})
    api.script(f"{POD_PATH}/status", "PATCH", Refuse(500))
    server = await follow(write_status=False, shadow=shadow, scheduler_names=frozenset([make.scheduler_name]))
    if shadow:
        await eventually(lambda: not state_of(server.state.engine).reservations.nominees)
        assert not api.calls(verb="PATCH")
    else:
        await eventually(lambda: len(api.calls(verb="PATCH")) >= 2)
        assert json.loads(api.calls(verb="PATCH")[1].body)[-1] == {
            "op": "add",
            "path": "/status/nominatedNodeName",
            "value": "",
        }
        assert server.state.journal.failed_writes == {"wake": 1}


@pytest.mark.parametrize("verb", ["filter", "preempt"])
async def test_without_a_scheduler_name_only_pods_that_were_asked_about_lose_their_nomination(
    api, make, follow, monkeypatch, verb
):
    monkeypatch.setattr("quota.elastic.queue.unused_nominations.TIME_TO_USE", 0)
    monkeypatch.setattr("quota.elastic.queue.unused_nominations._LOOK_EVERY", 0)
    api.put(make.quota("team", max={"cpu": "1"}))
    for name in ("a", "anothers"):
        api.put(make.pod(name, {"cpu": "2"}, quota="team") | {"status": {"nominatedNodeName": "ml-node"}})
    server = await follow(write_status=False)
    pod = make.pod("a", {"cpu": "2"}, quota="team")
    pod["metadata"]["uid"] = "uid-ml-a"
    call = {"NodeNames": ["ml-node"]} if verb == "filter" else {"NodeNameToMetaVictims": {}}
    async with server.http.post(f"{server.extender_url}/{verb}", json={"Pod": pod, **call}) as reply:
        assert reply.status == 200
    await eventually(lambda: len(api.calls(verb="PATCH")) >= 2)
    assert {each.path for each in api.calls(verb="PATCH")} == {f"{POD_PATH}/status"}


async def test_status_is_written_on_change_only(api, make, follow):
    for name in ("quiet", "busy"):
        api.put(make.quota(name, max={"cpu": "4"}))
    await follow()

    def writes():
        return [
            call.path.rsplit("/", 1)[1]
            for call in api.calls(verb="PATCH")
            if not call.path.endswith("/status")
        ]

    await eventually(writes, equals=["quiet", "busy"])
    api.put(make.pod("a", quota="busy"))
    await eventually(writes, equals=["quiet", "busy", "busy"])


def a_plan_with_two_victims(api, make, annotations=None):
    api.put(make.quota("team", max={"cpu": "2"}))
    for name in "ab":
        api.put(make.pod(name, quota="team", annotations=annotations, nodeName="ml-node"))
    api.put(make.pod("urgent", {"cpu": "2"}, quota="team", priority=9))


def evictions(api):
    options = [
        json.loads(call.body)["deleteOptions"] for call in api.calls(verb="POST") if "eviction" in call.path
    ]
    return sorted(each["preconditions"]["uid"] for each in options if not each["dryRun"])


async def test_nobody_is_evicted_for_a_plan_of_which_a_part_is_refused(api, make, follow):
    a_plan_with_two_victims(api, make)
    api.always(f"{POD_PATH}/eviction", "POST", Refuse(429))
    server = await follow(reclaim=ReclaimMode.ON, reclaim_after=0)
    await eventually(lambda: server.state.journal.evictions, equals={("preempted", "failed"): 1})
    assert evictions(api) == []
    assert not state_of(server.state.engine).reservations.nominees


async def test_evictions_are_capped_and_not_repeated_while_the_watch_lags(api, make, follow):
    a_plan_with_two_victims(api, make)
    api.put(make.quota("other", max={"cpu": "1"}))
    api.put(make.pod("c", quota="other", nodeName="ml-node"))
    api.put(make.pod("less-urgent", quota="other", priority=1))
    server = await follow(reclaim=ReclaimMode.ON, reclaim_after=0, eviction_rate=1)
    await eventually(lambda: server.state.journal.evictions, equals={("preempted", "evicted"): 2})
    api.put(make.pod("least-urgent", quota="other", priority=1))
    await eventually(
        lambda: (
            "uid-ml-least-urgent" in (pods := server.state.engine.view.pods)
            and reclaimer_of(server.state.engine).due_at(pods["uid-ml-least-urgent"])
        )
    )
    assert evictions(api) == ["uid-ml-a", "uid-ml-b"]


@pytest.mark.parametrize(
    ("are_a_gang", "is_in_dry_run", "evicted"),
    [(False, True, 0), (True, True, 0), (False, False, 1), (True, False, 2)],
)
async def test_evictions_stop_when_the_claimant_goes_but_leave_no_half_of_a_gang(
    api, make, follow, monkeypatch, are_a_gang, is_in_dry_run, evicted
):
    gang = {"fairweir.io/gang": "train", "fairweir.io/gang-size": "2"}
    a_plan_with_two_victims(api, make, annotations=gang if are_a_gang else None)
    api.always(PODS, "list", Refuse(500))
    server = await follow(ready=False, reclaim=ReclaimMode.ON, reclaim_after=0)
    state, request = server.state, server.state.cluster.client.request

    async def deleting_the_claimant(method, path, *arguments, **options):
        if path.endswith("/eviction") and bool(arguments[0]["deleteOptions"]["dryRun"]) == is_in_dry_run:
            state.engine.delete_pod("uid-ml-urgent")
        return await request(method, path, *arguments, **options)

    monkeypatch.setattr(state.cluster.client, "request", deleting_the_claimant)
    api.always(PODS, "list", None)
    await eventually(lambda: api.calls(verb="POST") and len(reclaimer_of(state.engine).evicted) == evicted)
    await eventually(lambda: len(evictions(api)), equals=evicted)


@pytest.mark.parametrize(
    ("claimant_goes_at", "evicted", "is_told"),
    [(1, 1, False), (4, 4, False), (5, 6, False), (6, 6, False), (None, 6, True)],
)
async def test_a_gang_that_has_lost_only_its_surplus_stays_when_the_claimant_goes(
    api, make, follow, monkeypatch, claimant_goes_at, evicted, is_told
):
    gang = {"fairweir.io/gang": "train", "fairweir.io/gang-size": "2"}
    api.put(make.quota("team", max={"cpu": "6"}))
    for name in "abcdef":
        api.put(make.pod(name, quota="team", annotations=gang, nodeName="ml-node"))
    api.put(make.pod("urgent", {"cpu": "6"}, quota="team", priority=9))
    carry_out, evict, outcomes, reasons = Evictor._carry_out, Evictor._evict, [], []

    async def noting_the_end(self, plan):
        outcomes.append(await carry_out(self, plan))
        return outcomes[-1]

    async def deleting_the_claimant(self, victim, dry_run):
        error = await evict(self, victim, dry_run)
        if len(evictions(api)) == claimant_goes_at:
            self._engine.delete_pod("uid-ml-urgent")
        return error

    monkeypatch.setattr(Evictor, "_carry_out", noting_the_end)
    monkeypatch.setattr(Evictor, "_evict", deleting_the_claimant)
    monkeypatch.setattr(Events, "on_pod", lambda _self, _pod, reason, *_, **__: reasons.append(reason))
    await follow(reclaim=ReclaimMode.ON, reclaim_after=0)
    await eventually(lambda: outcomes)
    assert (len(evictions(api)), "QuotaFreed" in reasons) == (evicted, is_told)


async def test_an_object_that_cannot_be_written_holds_up_no_other(api, make, follow):
    for name in ("a", "b"):
        api.put(make.quota(name, max={"cpu": "4"}))
    path = "/apis/scheduling.sigs.k8s.io/v1alpha1/namespaces/ml/elasticquotas"
    api.always(f"{path}/a", "PATCH", Refuse(500))
    await follow()
    await eventually(lambda: api.calls(f"{path}/b"))


def woken(api):
    return [call.path.rsplit("/", 1)[1] for call in api.calls(verb="PATCH")]


async def test_a_pod_that_may_not_be_patched_is_reported_and_leaves_its_turn_to_the_next(api, make, follow):
    api.put(make.quota("team", max={"cpu": "1"}))
    api.always(POD_PATH, "PATCH", Refuse(422))
    server = await follow(write_status=False)
    for name in "ab":
        api.put(make.pod(name, {"cpu": "2"}, quota="team"))
        await reserve(server, name, 2)
    await eventually(lambda: len(state_of(server.state.engine).pods.pending), equals=2)
    api.put(make.quota("team", max={"cpu": "2"}))
    await eventually(
        lambda: (woken(api), server.state.journal.failed_writes), equals=(["a", "b"], {"wake": 1})
    )


async def test_only_a_pod_with_a_node_and_a_served_scheduler_is_woken(api, make, follow):
    unschedulable = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    api.put(make.quota("team", max={"cpu": "100"}))
    api.put(make.quota("other", max={"memory": "1Gi"}))
    api.put(make.pod("filler", {"cpu": "98"}, quota="other", nodeName="ml-node"))
    for name, cpu, scheduler in (("a", "1", "another"), ("b", "3", "ml"), ("c", "2", "ml")):
        api.put(
            make.pod(name, {"cpu": cpu}, quota="team", schedulerName=scheduler) | {"status": unschedulable}
        )
    server = await follow(write_status=False, scheduler_names=frozenset(["ml"]), reserve_after=math.inf)
    await eventually(lambda: server.state.journal.wake_ups)
    assert woken(api) == ["c"]


async def test_shadow_mode_wakes_no_pod_that_has_missed_its_turn(api, make, follow, monkeypatch):
    for name in ("turns.TURN_TIME", "turns.UNTRIED_TURN_TIME", "backoffs.FIRST_BACKOFF"):
        monkeypatch.setattr(f"quota.elastic.queue.{name}", 0.01)
    monkeypatch.setattr("quota.elastic.queue.suspects.Suspects.has_room", lambda *_: False)
    api.put(make.quota("team", max={"cpu": "1"}))
    api.put(make.pod("stuck", quota="team"))
    server = await follow(shadow=True)
    await eventually(lambda: server.state.journal.missed_turns >= 3)
    assert not api.calls(verb="PATCH") + api.calls(verb="POST")
