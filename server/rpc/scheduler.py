"""SchedulerService."""

from __future__ import annotations

from collections.abc import Sequence

from quota.elastic import Decision, InvalidError, QuotaPod
from quota.elastic.engine import MOST_MEMBERS
from server.rpc.convert import read_pod, read_text, referent, write_decision, write_pod
from server.rpc.errors import CALL_ERRORS, rpc, status_of
from server.rpc.generated import scheduler_pb2 as pb
from server.service.scheduling import Scheduling
from server.service.slices import sliced
from server.service.state import State, UnavailableError

MAX_BATCH = 1000

_Call = tuple[str, QuotaPod | tuple[str, str]]
"""The name of a call in a batch, and its pod, or its UID and node."""


class SchedulerServicer:
    def __init__(self, state: State) -> None:
        self._state, self._scheduling, self._known = state, Scheduling(state), state.engine.view.pods

    @rpc
    async def PreFilter(self, request: pb.PreFilterRequest) -> pb.PreFilterResponse:
        pod, response = self._pod(request.pod), pb.PreFilterResponse()
        self._write(pod, self._scheduling.pre_filter(pod), response.decision)
        return response

    @rpc
    async def Reserve(self, request: pb.ReserveRequest) -> pb.ReserveResponse:
        pod, response = self._pod(request.pod), pb.ReserveResponse()
        self._write(
            pod, self._scheduling.reserve(pod, request.node_names), response.decision, request.node_names
        )
        return response

    @rpc
    async def ReserveGang(self, request: pb.ReserveGangRequest) -> pb.ReserveGangResponse:
        if not 0 < len(request.pods) <= MOST_MEMBERS:
            raise InvalidError(f"a gang has from 1 to {MOST_MEMBERS} pods, and this has {len(request.pods)}")
        pods, response = [self._pod(each) async for each in sliced(request.pods)], pb.ReserveGangResponse()
        write_decision(decision := self._scheduling.reserve_gang(pods), response.decision)
        if decision.fits and any(nodes := [self._state.engine.planned_node(pod.uid) for pod in pods]):
            response.node_names.extend(nodes)
        if decision.fits and any(flavors := [self._state.engine.flavor_of(pod.uid) for pod in pods]):
            response.flavors.extend(flavors)
        return response

    @rpc
    async def Unreserve(self, request: pb.UnreserveRequest) -> pb.UnreserveResponse:
        self._scheduling.unreserve(read_text("uid", request.uid))
        return pb.UnreserveResponse()

    @rpc
    async def PostBind(self, request: pb.PostBindRequest) -> pb.PostBindResponse:
        self._scheduling.post_bind(*_read_binding(request))
        return pb.PostBindResponse()

    @rpc
    async def PostFilter(self, request: pb.PostFilterRequest) -> pb.PostFilterResponse:
        return await self._post_filter(self._pod(request.pod))

    @rpc
    async def CheckPreemption(self, request: pb.CheckPreemptionRequest) -> pb.CheckPreemptionResponse:
        victims = {candidate.node_name: candidate.victim_uids for candidate in request.candidates}
        nodes = await self._scheduling.check_preemption(self._pod(request.pod), victims)
        return pb.CheckPreemptionResponse(node_names=nodes)

    @rpc
    async def Bind(self, request: pb.BindRequest) -> pb.BindResponse:
        refusal = await self._scheduling.bind(request.uid, request.namespace, request.name, request.node_name)
        return pb.BindResponse(refusal=refusal)

    @rpc
    async def Batch(self, request: pb.BatchRequest) -> pb.BatchResponse:
        if len(request.calls) > MAX_BATCH:
            raise InvalidError(f"a batch has at most {MAX_BATCH} calls, and this has {len(request.calls)}")
        calls = [self._read_call(index, call) for index, call in enumerate(request.calls)]
        if not self._state.settings.shadow and (reason := self._state.inactive()):
            raise UnavailableError(reason)
        scheduling, response = self._scheduling, pb.BatchResponse()
        async for call, (name, subject) in sliced(zip(request.calls, calls, strict=True)):
            result = response.results.add()
            if isinstance(subject, QuotaPod):
                subject = referent(subject, self._known)
            try:
                if isinstance(subject, tuple):
                    if name == "unreserve":
                        scheduling.unreserve(subject[0])
                    else:
                        scheduling.post_bind(*subject)
                    getattr(result, name).SetInParent()
                elif name == "pre_filter":
                    self._write(subject, scheduling.pre_filter(subject), result.pre_filter.decision)
                elif name == "reserve":
                    offered = call.reserve.node_names
                    self._write(
                        subject, scheduling.reserve(subject, offered), result.reserve.decision, offered
                    )
                else:
                    result.post_filter.CopyFrom(await self._post_filter(subject))
            except CALL_ERRORS as error:
                code, message = status_of(error)
                result.error.code, result.error.message = code.name, message
        return response

    def _pod(self, message: pb.Pod) -> QuotaPod:
        return referent(read_pod(message, self._known), self._known)

    def _read_call(self, index: int, call: pb.BatchRequest.Call) -> _Call:
        name = call.WhichOneof("call")
        try:
            if name is None:
                raise InvalidError("it is empty")
            if name == "unreserve":
                return name, (read_text("uid", call.unreserve.uid), "")
            if name == "post_bind":
                return name, _read_binding(call.post_bind)
            return name, read_pod(getattr(call, name).pod, self._known)
        except InvalidError as error:
            raise InvalidError(f"calls[{index}]: {error}") from None

    def _write(
        self, pod: QuotaPod, decision: Decision, into: pb.Decision, offered: Sequence[str] = ()
    ) -> None:
        write_decision(decision, into)
        if decision.fits and (kept := self._scheduling.kept_nodes(pod, offered)):
            into.kept_nodes.extend(kept)
            into.other_flavor_nodes.extend(self._scheduling.of_other_flavors(pod, kept))

    async def _post_filter(self, pod: QuotaPod) -> pb.PostFilterResponse:
        plan = await self._scheduling.post_filter(pod)
        if plan is None:
            return pb.PostFilterResponse()
        victims = [write_pod(victim.pod, victim.group) for victim in plan.victims]
        return pb.PostFilterResponse(victims=victims, node_name=plan.node)


def _read_binding(request: pb.PostBindRequest) -> tuple[str, str]:
    return read_text("uid", request.uid), read_text("node_name", request.node_name)
