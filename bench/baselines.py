"""What fairweir is compared with, each as a process: the same libraries and event loop, and no work."""

from __future__ import annotations

import asyncio
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp
import grpc
import msgspec
import uvloop
from aiohttp import web

from quota.elastic import Decision, Reason, Shortfall
from quota.objects.decode import decode
from quota.objects.kinds import ELASTIC_QUOTAS, NODES, PODS
from server.cluster.client import JSON, ApiClient, path_of
from server.cluster.wire import PAGE_SIZE, Page
from server.rpc.convert import write_decision
from server.rpc.generated import scheduler_pb2 as pb
from server.rpc.generated import scheduler_pb2_grpc
from server.rpc.reflection import enable_reflection

_Servicer: Any = scheduler_pb2_grpc.SchedulerServiceServicer


def _typical_refusal() -> pb.Decision:
    """Under the contended load most replies are refusals, on two resources."""
    short = (
        Shortfall("cpu", 500, 26_850, 27_113, "runtime"),
        Shortfall("nvidia.com/gpu", 1, 21, 21, "runtime"),
    )
    message = pb.Decision()
    write_decision(Decision(False, Reason.OVER_RUNTIME, "group-500", "group-500", short), message)
    return message


_PRE_FILTERED = pb.PreFilterResponse(decision=_typical_refusal())
_RESERVED = pb.ReserveResponse(decision=_typical_refusal())


class _Refusing(_Servicer):  # type: ignore[misc]
    """The same messages both ways: it gets the same requests, and sends a reply that was made once."""

    async def PreFilter(self, request: pb.PreFilterRequest, context: object) -> pb.PreFilterResponse:
        return _PRE_FILTERED

    async def Reserve(self, request: pb.ReserveRequest, context: object) -> pb.ReserveResponse:
        return _RESERVED


class _Empty(_Servicer):  # type: ignore[misc]
    async def PreFilter(self, request: pb.PreFilterRequest, context: object) -> pb.PreFilterResponse:
        return pb.PreFilterResponse()

    async def Reserve(self, request: pb.ReserveRequest, context: object) -> pb.ReserveResponse:
        return pb.ReserveResponse()


class _Names(msgspec.Struct):
    NodeNames: msgspec.Raw


async def empty_grpc(port: str, reply: str = "refusal") -> None:
    servicer = _Empty() if reply == "empty" else _Refusing()
    server = grpc.aio.server()
    scheduler_pb2_grpc.add_SchedulerServiceServicer_to_server(servicer, server)
    enable_reflection(server, ["fairweir.v1.SchedulerService"])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


async def empty_extender(port: str, kubeconfig: str = "") -> None:
    """Passes every node, and reads nothing of the pod. With a kubeconfig it also watches pods, unread."""

    async def filter_(request: web.Request) -> web.Response:
        names = msgspec.json.decode(await request.read(), type=_Names)
        return web.Response(body=msgspec.json.encode(names), content_type="application/json")

    app = web.Application()
    app.add_routes([web.post("/filter", filter_)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()
    if not kubeconfig:
        await asyncio.Event().wait()
    client = await ApiClient.connect(Path(kubeconfig))
    while True:
        version = decode(
            await client.request("GET", path_of(PODS), params={"limit": "1"}), Page
        ).metadata.version
        params = {"watch": "true", "resourceVersion": version}
        async with client.stream(path_of(PODS), params, accept=JSON, silence=600) as chunks:
            async for _ in chunks:
                pass


async def download_lists(url: str) -> None:
    """Prints the seconds that it takes to fetch the three lists and decode them into slim records."""
    start = time.monotonic()
    async with aiohttp.ClientSession() as session:
        for kind in (ELASTIC_QUOTAS, NODES, PODS):
            params = {"limit": str(PAGE_SIZE)}
            while params.get("continue") != "":
                async with session.get(url + path_of(kind), params=params) as reply:
                    page = decode(await reply.read(), Page)
                for item in page.items or ():
                    decode(item, kind.record)
                params["continue"] = page.metadata.next
    print(time.monotonic() - start)


if __name__ == "__main__":
    programs: dict[str, Any] = {"grpc": empty_grpc, "extender": empty_extender, "lists": download_lists}
    uvloop.run(programs[sys.argv[1]](*sys.argv[2:]))
