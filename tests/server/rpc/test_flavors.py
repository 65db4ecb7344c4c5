"""Flavors over a real socket, on a standalone server with no nodes."""

import json

import grpc
import pytest

from quota.elastic import Options
from server.rpc.generated import insight_pb2, quota_pb2, spec_pb2
from server.rpc.generated import scheduler_pb2 as pb
from tests.support.local_server import local_server, state_with

GPU = "nvidia.com/gpu"
FLAVORS = [
    spec_pb2.Flavor(name="h100", node_labels={"model": "h"}, order=1, capacity={GPU: "4"}),
    spec_pb2.Flavor(name="a100", node_labels={"model": "a"}, order=2),
]


@pytest.fixture(params=[False, True], ids=["no queue", "queue"])
async def server(request):
    async with local_server(state_with(options=Options(queue=request.param))) as started:
        await started.quotas.SetFlavors(quota_pb2.SetFlavorsRequest(flavors=FLAVORS[::-1]))
        await started.quotas.SetCapacity(quota_pb2.SetCapacityRequest(total={f"{GPU}@a100": "4", GPU: "8"}))
        await apply(started, max={f"{GPU}@h100": "2"})
        yield started


async def apply(server, **fields):
    await server.quotas.ApplyQuota(
        quota_pb2.ApplyQuotaRequest(quota=spec_pb2.QuotaSpec(name="team", **fields))
    )


def pod(name, gpus=1, **fields):
    return pb.Pod(name=name, quota="team", requests={GPU: str(gpus)}, **fields)


async def reserve(server, *arguments, **fields):
    return (await server.scheduler.Reserve(pb.ReserveRequest(pod=pod(*arguments, **fields)))).decision


async def used(server):
    return dict((await server.quotas.GetQuota(quota_pb2.GetQuotaRequest(name="team"))).quota.used)


async def failure(call):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await call
    return raised.value.code().name, raised.value.details()


async def test_a_pod_is_told_its_flavor_or_names_one(server):
    assert list((await server.quotas.ListFlavors(quota_pb2.ListFlavorsRequest())).flavors) == FLAVORS
    assert (await reserve(server, "pinned", flavor="a100")).flavor == "a100"
    assert [(await reserve(server, name)).flavor for name in "abc"] == ["h100", "h100", "a100"]
    refusal = await reserve(server, "d", flavor="h100")
    assert (refusal.reason, refusal.exceeded, refusal.flavor) == (pb.REASON_OVER_MAX, [f"{GPU}@h100"], "")
    await server.scheduler.PostBind(pb.PostBindRequest(uid="a", node_name="somewhere"))
    assert await used(server) == {GPU: "4", f"{GPU}@h100": "2", f"{GPU}@a100": "2"}


async def test_each_member_of_a_gang_is_told_its_flavor(server):
    gang = pb.Gang(name="train", size=3)
    pods = [pod("driver", 2, gang=gang, flavor="h100"), pod("w0", gang=gang), pod("w1", gang=gang)]
    reply = await server.scheduler.ReserveGang(pb.ReserveGangRequest(pods=pods))
    assert (reply.decision.fits, reply.flavors) == (True, ["h100", "a100", "a100"])


async def test_a_flavor_that_does_not_exist_is_an_error_that_changes_nothing(server):
    lost = pod("a", flavor="H100", gang=pb.Gang(name="train", size=1))
    for call in (
        server.scheduler.PreFilter(pb.PreFilterRequest(pod=lost)),
        server.scheduler.Reserve(pb.ReserveRequest(pod=lost)),
        server.scheduler.ReserveGang(pb.ReserveGangRequest(pods=[lost])),
        server.scheduler.PostFilter(pb.PostFilterRequest(pod=lost)),
        server.quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=lost)),
        server.quotas.SetCapacity(quota_pb2.SetCapacityRequest(total={f"{GPU}@H100": "1"})),
        apply(server, max={f"{GPU}@H100": "1"}),
    ):
        code, message = await failure(call)
        assert (code, message.endswith("there is no flavor 'H100'; did you mean h100?")) == (
            "INVALID_ARGUMENT",
            True,
        )
    assert await failure(server.quotas.SetFlavors(quota_pb2.SetFlavorsRequest(flavors=FLAVORS[1:]))) == (
        "FAILED_PRECONDITION",
        "flavor h100 is named by group team",
    )
    assert not server.state.engine.view.pods
    assert (await reserve(server, "a", 2)).flavor == "h100"


async def test_what_if_tries_an_edit_of_a_flavor_beside_the_others(server):
    await server.quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=pod("a", 2, flavor="h100", node_name="n")))

    async def what_if(name, gpus, **more):
        spec = {"order": 1, "capacity": {GPU: gpus}}
        flavor = {
            "apiVersion": "fairweir.io/v1alpha1",
            "kind": "Flavor",
            "metadata": {"name": name},
            "spec": spec,
        }
        return await server.quotas.WhatIf(
            insight_pb2.WhatIfRequest(objects_json=[json.dumps(flavor)], **more)
        )

    changes = (await what_if("h100", 1)).runtimes
    assert ("team", f"{GPU}@h100", "2", "1") in [
        (it.quota, it.resource, it.before, it.after) for it in changes
    ]
    assert not (await what_if("t4", 1)).violations
    assert (await failure(what_if("T4", 1)))[0] == "INVALID_ARGUMENT"
