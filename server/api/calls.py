"""Makes the gRPC services' read-only calls for one user. No other call can be reached from here."""

from __future__ import annotations

from typing import Any, NoReturn, cast

import grpc
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from server.api.access import Access
from server.api.names import POSTED_CALLS, READ_CALLS, TENANT_CALLS
from server.api.refusals import RefusedError
from server.rpc.generated import quota_pb2, resource_quota_pb2
from server.rpc.quotas import QuotaServicer
from server.rpc.resource_quotas import ResourceQuotaServicer
from server.service.state import State

_REQUESTS = {
    method.name: GetMessageClass(method.input_type)
    for file in (quota_pb2.DESCRIPTOR, resource_quota_pb2.DESCRIPTOR)
    for service in file.services_by_name.values()
    for method in service.methods
    if method.name in READ_CALLS | POSTED_CALLS
}
_STATUSES = {grpc.StatusCode.NOT_FOUND: 404, grpc.StatusCode.UNAVAILABLE: 503}


class CallFailedError(RefusedError):
    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(_STATUSES.get(code, 400), details)
        self.code = code


class _Context:
    async def abort(self, code: grpc.StatusCode, details: str) -> NoReturn:
        raise CallFailedError(code, details)


class _InTurn(QuotaServicer):
    async def _wait_for_starts(self) -> None:
        """A call has waited for them before its turn, in which every other user would wait too."""


def read_request(name: str, data: bytes) -> Message:
    try:
        return _REQUESTS[name].FromString(data)
    except DecodeError:
        raise RefusedError(400, f"that is not a request for {name}") from None


class Calls:
    def __init__(self, state: State) -> None:
        self._for_tenants, self._for_all = _InTurn(state, for_tenants=True), _InTurn(state)
        self._resource_quotas = ResourceQuotaServicer(state)

    async def make(self, name: str, request: Message, access: Access, namespace: str) -> Any:
        """`namespace` is the one that the user's right was checked for, whatever the request says."""
        servicer: object = self._for_all if hasattr(self._for_all, name) else self._resource_quotas
        if namespace:
            assert name in TENANT_CALLS
            cast("Any", request).namespace = namespace
            if not (name == "Explain" and await access.sees_every_pod()):
                servicer = self._for_tenants
        return await getattr(servicer, name)(request, _Context())
