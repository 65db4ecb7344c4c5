"""The services over a real socket."""

import asyncio
import json
import subprocess

from grpc_health.v1 import health_pb2, health_pb2_grpc

from quota.elastic import Options, QuotaSpec
from server.rpc.generated.insight_pb2 import ExplainRequest, ExplainResponse
from server.rpc.generated.quota_pb2 import ApplyPodRequest, DeletePodRequest, GetQuotaRequest
from server.rpc.generated.scheduler_pb2 import REASON_QUEUED, Pod, PostBindRequest, ReserveRequest
from tests.support.local_server import local_server, state_with
from tests.support.tools import require
from tests.support.waiting import eventually


def reserve(uid, cpu):
    return ReserveRequest(pod=Pod(uid=uid, quota="team", requests={"cpu": str(cpu)}))


async def test_two_hundred_concurrent_reserves_against_room_for_fifty_grant_fifty():
    async with local_server(state_with(QuotaSpec("team", max={"cpu": 50}))) as server:
        replies = await asyncio.gather(
            *(server.scheduler.Reserve(reserve(f"pod-{n}", 1)) for n in range(200))
        )
        assert sum(reply.decision.fits for reply in replies) == 50
        summary = (await server.quotas.GetQuota(GetQuotaRequest(name="team", include_pods=True))).quota
        assert (summary.used, summary.request, len(summary.pod_cache)) == ({"cpu": "50"}, {"cpu": "50"}, 50)


async def test_a_hold_expires_and_a_later_bind_is_still_counted():
    """Case S9."""
    state = state_with(QuotaSpec("team", max={"cpu": 4}), options=Options(hold_time=0.05))
    async with local_server(state) as server:
        assert (await server.scheduler.Reserve(reserve("slow", 4))).decision.fits
        await eventually(lambda: state.journal.expired_holds, equals=1)
        assert not state.engine.get_quota("team").request
        await server.scheduler.PostBind(PostBindRequest(uid="slow", node_name="n1"))
        assert not (await server.scheduler.Reserve(reserve("next", 1))).decision.fits


async def test_health_is_served_for_the_server_and_each_service():
    async with local_server(state_with()) as server:
        for service in ("", "fairweir.v1.SchedulerService", "fairweir.v1.QuotaService"):
            reply = await health_pb2_grpc.HealthStub(server.channel).Check(
                health_pb2.HealthCheckRequest(service=service)
            )
            assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_a_client_with_no_proto_files_can_call_through_reflection(serve):
    server = serve("--capacity=cpu=8")
    request = json.dumps({"pod": {"uid": "a", "requests": {"cpu": "1"}}})
    command = [
        require("grpcurl"),
        "-plaintext",
        "-d",
        request,
        server.address,
        "fairweir.v1.SchedulerService/Reserve",
    ]
    assert json.loads(subprocess.check_output(command))["decision"]["fits"] is True
    described = [
        require("grpcurl"),
        "-plaintext",
        server.address,
        "describe",
        "fairweir.v1.QuotaService.GetQuota",
    ]
    assert b"rpc GetQuota" in subprocess.check_output(described)


async def test_a_standalone_server_with_a_queue_keeps_the_order_and_explains_it():
    state = state_with(QuotaSpec("team", max={"cpu": 4}), options=Options(queue=True, reserve_after=0))
    async with local_server(state) as server:
        assert (await server.scheduler.Reserve(reserve("running", 2))).decision.fits
        pods = [
            Pod(uid=name, namespace="ns", name=name, quota="team", requests={"cpu": cpu})
            for name, cpu in (("large", "4"), ("small", "1"))
        ]
        for pod in pods:
            await server.quotas.ApplyPod(ApplyPodRequest(pod=pod))
        assert (await server.scheduler.Reserve(ReserveRequest(pod=pods[1]))).decision.reason == REASON_QUEUED

        large, small = [
            await server.quotas.Explain(ExplainRequest(namespace="ns", name=pod.name)) for pod in pods
        ]
        assert (large.queue.position, small.queue.position, small.queue.ahead) == (1, 2, ["ns/large"])
        assert list(small.queue.reserved_against) == [large.queue.reserved_for]
        assert large.queue.reserved_for.kind == ExplainResponse.RESERVATION_KIND_HEAD
        assert list(small.lines)[-3:] == [
            "Queue: it is number 2 of 2 in team's queue, behind ns/large.",
            "Kept: cpu=4 for ns/large, which is the head of team's queue.",
            "Start: unknown, as no running pod states how long it runs.",
        ]

        await server.quotas.DeletePod(DeletePodRequest(uid="running"))
        replies = [await server.scheduler.Reserve(ReserveRequest(pod=pod)) for pod in reversed(pods)]
        assert [reply.decision.fits for reply in replies] == [False, True]
