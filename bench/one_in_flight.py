"""A scheduler that waits for each answer before it asks again. ghz cannot do that on a stream."""

from __future__ import annotations

import time
from collections.abc import Sequence

import grpc
import uvloop

from server.rpc.generated import scheduler_pb2 as pb
from server.rpc.generated.scheduler_pb2_grpc import SchedulerServiceStub


def unary_rate(address: str, requests: Sequence[pb.ReserveRequest]) -> float:
    async def run() -> float:
        async with grpc.aio.insecure_channel(address) as channel:
            await channel.channel_ready()
            reserve, start = SchedulerServiceStub(channel).Reserve, time.perf_counter()
            for request in requests:
                _require_decided((await reserve(request)).decision)
            return len(requests) / (time.perf_counter() - start)

    return uvloop.run(run())


def stream_rate(address: str, requests: Sequence[pb.ReserveRequest]) -> float:
    calls = [pb.BatchRequest.Call(reserve=request) for request in requests]

    async def run() -> float:
        async with grpc.aio.insecure_channel(address) as channel:
            await channel.channel_ready()
            stream, start = SchedulerServiceStub(channel).StreamCalls(), time.perf_counter()
            for call in calls:
                await stream.write(call)
                result = await stream.read()
                assert isinstance(result, pb.BatchResponse.Result)
                _require_decided(result.reserve.decision)
            seconds = time.perf_counter() - start
            await stream.done_writing()
            await stream.code()
            return len(calls) / seconds

    return uvloop.run(run())


def _require_decided(decision: pb.Decision) -> None:
    if not decision.reason:
        raise RuntimeError("a call was answered with no decision")
