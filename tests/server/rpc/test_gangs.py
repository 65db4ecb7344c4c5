"""Gangs over a real socket."""

import grpc
import pytest

from quota import ResourceList
from quota.elastic import Options, QuotaSpec
from quota.elastic.engine import NodeInfo
from server.rpc.generated import quota_pb2
from server.rpc.generated import scheduler_pb2 as pb
from tests.support.local_server import local_server, state_with


def members(name, count, size=None, **gang):
    declared = pb.Gang(name=name, size=size or count, **gang)
    return [
        pb.Pod(name=f"{name}-{n}", namespace="ml", requests={"cpu": "2"}, gang=declared) for n in range(count)
    ]


@pytest.fixture(params=[False, True], ids=["no queue", "queue"])
async def server(request):
    state = state_with(
        QuotaSpec("team", max={"cpu": 100}, namespaces=["ml"]), cpu=100, options=Options(queue=request.param)
    )
    for name, rack in zip("abc", "xyy", strict=True):
        state.engine.put_node(name, NodeInfo(name, ResourceList(cpu=2), {"rack": rack}))
    async with local_server(state) as started:
        yield started


async def used(server):
    return dict((await server.quotas.GetQuota(quota_pb2.GetQuotaRequest(name="team"))).quota.used)


async def test_one_call_holds_a_gang_on_planned_nodes_or_holds_nothing(server):
    reply = await server.scheduler.ReserveGang(pb.ReserveGangRequest(pods=members("x", 2, topology="rack")))
    assert (reply.decision.fits, reply.node_names) == (True, ["b", "c"])
    reply = await server.scheduler.ReserveGang(pb.ReserveGangRequest(pods=members("y", 2)))
    assert (reply.decision.reason, reply.decision.gang, reply.node_names) == (
        pb.REASON_GANG_NO_ROOM,
        "ml/y",
        [],
    )
    assert await used(server) == {"cpu": "4"}


async def test_a_member_that_asks_alone_is_kept_to_its_planned_node_or_to_one_that_it_is_offered(server):
    first, second = members("x", 2)
    await server.quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=first))
    refusal = (await server.scheduler.Reserve(pb.ReserveRequest(pod=first))).decision
    assert refusal.message == "gang ml/x is not ready to start: fewer than its 2 pods exist"
    await server.quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=second))
    assert (await server.scheduler.Reserve(pb.ReserveRequest(pod=first))).decision.kept_nodes == ["b", "c"]
    moved = (await server.scheduler.Reserve(pb.ReserveRequest(pod=second, node_names=["a", "c"]))).decision
    assert (moved.fits, moved.kept_nodes) == (True, ["a"])


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([], "a gang has from 1 to 8192 pods"),
        (members("", 1), "pod.gang.name is required"),
        (members("x", 1, size=-1), "pod.gang.size cannot be negative"),
        (members("x", 1, later_requests={"cpu": "much"}), "pod.gang.later_requests"),
        (members("x", 1) + members("y", 1), "must all name one gang"),
    ],
)
async def test_a_bad_call_names_the_cause_and_holds_nothing(server, pods, cause):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await server.scheduler.ReserveGang(pb.ReserveGangRequest(pods=pods))
    assert (raised.value.code(), await used(server)) == (grpc.StatusCode.INVALID_ARGUMENT, {})
    assert cause in raised.value.details()
