"""Makes the gRPC services' read-only calls for one user. No other call can be reached from here."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn, cast

import grpc
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from server.api.names import OFFERED_CALLS
from server.api.refusals import RefusedError
from server.rpc.generated import quota_pb2, resource_quota_pb2
from server.rpc.quotas import QuotaServicer
from server.rpc.resource_quotas import ResourceQuotaServicer
from server.service.state import State

_SERVICES = {**quota_pb2.DESCRIPTOR.services_by_name, **resource_quota_pb2.DESCRIPTOR.services_by_name}
_STATUSES = {grpc.StatusCode.NOT_FOUND: 404, grpc.StatusCode.UNAVAILABLE: 503}


class Scope(NamedTuple):
    """What a user has been found to have the right to see."""

    namespace: str
    """Empty for the whole cluster."""
    for_tenant: bool
    """No pod or workload of another namespace may be named."""


class CallFailedError(RefusedError):
    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(_STATUSES.get(code, 400), details)
        self.code = code


class _Context:
    async def abort(self, code: grpc.StatusCode, details: str) -> NoReturn:
        raise CallFailedError(code, details)


def read_request(name: str, data: bytes) -> Message:
    method = _SERVICES[OFFERED_CALLS[name].service].methods_by_name[name]
    try:
        return GetMessageClass(method.input_type).FromString(data)
    except DecodeError:
        raise RefusedError(400, f"that is not a request for {name}") from None


class Calls:
    """No call made here waits for expected starts, since every other user would wait too."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._servicers = {
            ("QuotaService", True): QuotaServicer(state, for_tenants=True, waits_for_starts=False),
            ("QuotaService", False): QuotaServicer(state, waits_for_starts=False),
            ("ResourceQuotaService", False): ResourceQuotaServicer(state),
        }

    async def make(self, name: str, request: Message, scope: Scope) -> Any:
        """The scope's namespace replaces the one in the request."""
        call = OFFERED_CALLS[name]
        if scope.namespace:
            assert call.is_for_tenants
            cast("Any", request).namespace = scope.namespace
        return await getattr(self._servicers[call.service, scope.for_tenant], name)(request, _Context())
