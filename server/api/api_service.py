"""fairweir's APIService object: reading it, and deleting it."""

from __future__ import annotations

import logging

from quota.objects import Object
from quota.objects.decode import decode
from quota.objects.kinds import Kind
from quota.objects.meta import Record
from server.api.names import GROUP, VERSION
from server.cluster.client import QUICK_CALL, ApiClient, ApiError, path_of

log = logging.getLogger(__name__)


class _Service(Record):
    namespace: str = ""
    name: str = ""


class _Spec(Record):
    service: _Service | None = None
    ca_bundle: bytes = b""


class _Condition(Record):
    type: str = ""
    status: str = ""
    message: str = ""


class _Status(Record):
    conditions: tuple[_Condition, ...] = ()


class _Metadata(Record):
    uid: str = ""
    resource_version: str = ""
    annotations: dict[str, str] | None = None


class ApiService(Record):
    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def problem(self) -> str | None:
        """Why it is not available."""
        for each in self.status.conditions:
            if each.type == "Available":
                return None if each.status == "True" else each.message
        return "the API server has not checked it"


NAME = f"{VERSION}.{GROUP}"
OBJECT = path_of(
    Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", Object, namespaced=False), name=NAME
)


async def read(client: ApiClient) -> ApiService | None:
    try:
        return decode(await client.request("GET", OBJECT, timeout=QUICK_CALL), ApiService)
    except ApiError as error:
        if error.status == 404:
            return None
        raise


async def withdraw(client: ApiClient, found: ApiService, why: str) -> None:
    """Delete the APIService, unless it has changed since it was read."""
    conditions = {"uid": found.metadata.uid, "resourceVersion": found.metadata.resource_version}
    try:
        await client.request(
            "DELETE", OBJECT, {"preconditions": conditions}, timeout=QUICK_CALL, on_standby=True
        )
    except ApiError as error:
        if error.status not in (404, 409):
            raise
    else:
        log.warning("APIService withdrawn", extra={"fields": {"detail": why}})
