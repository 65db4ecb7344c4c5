"""SchedulerService."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence

from quota.elastic import InvalidError, QuotaPod
from quota.elastic.engine import MOST_MEMBERS
from server.rpc.convert import read_pod, read_text, resolve_uid, write_decision, write_pod
from server.rpc.errors import CALL_ERRORS, Context, rpc, status_of
from server.rpc.generated import scheduler_pb2 as pb
from server.service.scheduling import Scheduling
from server.service.slices import sliced
from server.service.state import State

MAX_BATCH = 1000

_Call = pb.BatchRequest.Call
_Result = pb.BatchResponse.Result


class SchedulerServicer:
    def __init__(self, state: State) -> None:
        self._state, self._scheduling, self._known = state, Scheduling(state), state.engine.view.pods

    @rpc
    async def PreFilter(self, request: pb.PreFilterRequest) -> pb.PreFilterResponse:
        response = pb.PreFilterResponse()
        self._pre_filter(self._pod(request.pod), response.decision)
        return response

    @rpc
    async def Reserve(self, request: pb.ReserveRequest) -> pb.ReserveResponse:
        response = pb.ReserveResponse()
        self._reserve(self._pod(request.pod), request.node_names, response.decision)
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
        pods = []
        for index, call in enumerate(request.calls):
            try:
                pods.append(self._check(call))
            except InvalidError as error:
                raise InvalidError(f"calls[{index}]: {error}") from None
        self._scheduling.require_active()
        response = pb.BatchResponse()
        async for call, pod in sliced(zip(request.calls, pods, strict=True)):
            result = response.results.add()
            try:
                await self._make(call, pod, result)
            except CALL_ERRORS as error:
                _write_error(error, result)
        return response

    async def StreamCalls(self, calls: AsyncIterator[_Call], _: Context) -> AsyncIterator[_Result]:
        async for call in calls:
            result = _Result()
            try:
                await self._make(call, self._check(call), result)
            except CALL_ERRORS as error:
                _write_error(error, result)
            yield result

    def _pod(self, message: pb.Pod) -> QuotaPod:
        return resolve_uid(read_pod(message, self._known), self._known)

    def _check(self, call: _Call) -> QuotaPod | None:
        """Raises if the call is malformed. Returns its pod, if it has one."""
        match call.WhichOneof("call"):
            case None:
                raise InvalidError("the call is empty, or is one that this server does not know")
            case "unreserve":
                read_text("uid", call.unreserve.uid)
            case "post_bind":
                _read_binding(call.post_bind)
            case name:
                return read_pod(getattr(call, name).pod, self._known)
        return None

    async def _make(self, call: _Call, pod: QuotaPod | None, result: _Result) -> None:
        # Only now can a UID be looked up, since an earlier call of the same batch may have added its pod.
        pod = pod and resolve_uid(pod, self._known)
        match call.WhichOneof("call"):
            case "pre_filter" if pod:
                self._pre_filter(pod, result.pre_filter.decision)
            case "reserve" if pod:
                self._reserve(pod, call.reserve.node_names, result.reserve.decision)
            case "post_filter" if pod:
                result.post_filter.CopyFrom(await self._post_filter(pod))
            case "unreserve":
                self._scheduling.unreserve(call.unreserve.uid)
                result.unreserve.SetInParent()
            case "post_bind":
                self._scheduling.post_bind(call.post_bind.uid, call.post_bind.node_name)
                result.post_bind.SetInParent()

    def _pre_filter(self, pod: QuotaPod, into: pb.Decision) -> None:
        write_decision(decision := self._scheduling.pre_filter(pod), into)
        if decision.fits:
            self._write_kept_nodes(pod, (), into)

    def _reserve(self, pod: QuotaPod, offered: Sequence[str], into: pb.Decision) -> None:
        write_decision(decision := self._scheduling.reserve(pod, offered), into)
        if decision.fits:
            self._write_kept_nodes(pod, offered, into)

    def _write_kept_nodes(self, pod: QuotaPod, offered: Sequence[str], into: pb.Decision) -> None:
        if kept := self._scheduling.kept_nodes(pod, offered):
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


def _write_error(error: Exception, into: _Result) -> None:
    code, message = status_of(error)
    into.error.code, into.error.message = code.name, message
