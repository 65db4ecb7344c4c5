"""Where the extender gets its answers: this process, or a `fairweir serve` over gRPC."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import grpc

from quota.elastic import InvalidError, QuotaPod
from server.rpc.convert import write_pod
from server.rpc.generated import scheduler_pb2 as pb
from server.rpc.generated.scheduler_pb2_grpc import SchedulerServiceStub
from server.service.scheduling import Scheduling
from server.service.settings import LONGEST_BIND_TIMEOUT
from server.service.state import UnavailableError

T = TypeVar("T")

_FILTER_TIMEOUT = 4.0
"""Seconds: within kube-scheduler's default httpTimeout, so that it gets a reason and not silence."""
_BIND_TIMEOUT = LONGEST_BIND_TIMEOUT + 5
"""The server's --bind-timeout ends the call first, as does a scheduler that hangs up."""


class FilterAnswer(NamedTuple):
    refusal: str = ""
    kept_nodes: Sequence[str] = ()
    other_flavor_nodes: Sequence[str] = ()
    """Those of `kept_nodes` that are not of the pod's flavor."""


class Backend(Protocol):
    """Each call may raise `UnavailableError`."""

    async def reserve(self, pod: QuotaPod, nodes: Sequence[str]) -> FilterAnswer: ...

    async def unreserve(self, uid: str) -> None: ...

    async def check_preemption(self, pod: QuotaPod, victims: Mapping[str, list[str]]) -> Sequence[str]: ...

    async def bind(self, uid: str, namespace: str, name: str, node: str) -> str: ...


class LocalBackend:
    def __init__(self, scheduling: Scheduling) -> None:
        self._scheduling = scheduling

    async def reserve(self, pod: QuotaPod, nodes: Sequence[str]) -> FilterAnswer:
        decision = self._scheduling.reserve(pod, nodes)
        if not decision.fits:
            return FilterAnswer(decision.message)
        kept = self._scheduling.kept_nodes(pod, nodes)
        return FilterAnswer("", kept, kept and self._scheduling.of_other_flavors(pod, kept))

    async def unreserve(self, uid: str) -> None:
        self._scheduling.unreserve(uid)

    async def check_preemption(self, pod: QuotaPod, victims: Mapping[str, list[str]]) -> Sequence[str]:
        return await self._scheduling.check_preemption(pod, victims)

    async def bind(self, uid: str, namespace: str, name: str, node: str) -> str:
        return await self._scheduling.bind(uid, namespace, name, node)


class RemoteBackend:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.use(channel)

    def use(self, channel: grpc.aio.Channel) -> None:
        self._stub = SchedulerServiceStub(channel)

    async def reserve(self, pod: QuotaPod, nodes: Sequence[str]) -> FilterAnswer:
        request = pb.ReserveRequest(pod=write_pod(pod), node_names=nodes)
        decision = (await _answer(self._stub.Reserve(request, timeout=_FILTER_TIMEOUT))).decision
        if not decision.fits:
            return FilterAnswer(decision.message)
        return FilterAnswer("", decision.kept_nodes, decision.other_flavor_nodes)

    async def unreserve(self, uid: str) -> None:
        await _answer(self._stub.Unreserve(pb.UnreserveRequest(uid=uid), timeout=_FILTER_TIMEOUT))

    async def check_preemption(self, pod: QuotaPod, victims: Mapping[str, list[str]]) -> Sequence[str]:
        request = pb.CheckPreemptionRequest(pod=write_pod(pod))
        for node, uids in victims.items():
            request.candidates.add(node_name=node, victim_uids=uids)
        return (await _answer(self._stub.CheckPreemption(request, timeout=_FILTER_TIMEOUT))).node_names

    async def bind(self, uid: str, namespace: str, name: str, node: str) -> str:
        request = pb.BindRequest(uid=uid, namespace=namespace, name=name, node_name=node)
        return (await _answer(self._stub.Bind(request, timeout=_BIND_TIMEOUT))).refusal


async def _answer(call: Awaitable[T]) -> T:
    try:
        return await call
    except grpc.aio.AioRpcError as error:
        if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
            raise InvalidError(error.details()) from None
        if error.code() is grpc.StatusCode.UNKNOWN:
            raise  # The server is up, and failed on this call.
        raise UnavailableError(error.details() or error.code().name) from None
