"""The APIService, and its withdrawal while it is unavailable.

For as long as any APIService is unavailable, no namespace in the cluster can finish being deleted. One that has no
`service` does the same, so it has to go altogether. The active replica makes it again.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import Kind
from quota.objects.meta import Record
from server.api.names import GROUP, UNAVAILABLE_FOR, VERSION
from server.cluster.client import ApiClient, ApiError, path_of

log = logging.getLogger(__name__)

POLL = 1.0
CALL_TIME = 5.0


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
        return decode(await client.request("GET", OBJECT, timeout=CALL_TIME), ApiService)
    except ApiError as error:
        if error.status == 404:
            return None
        raise


async def withdraw(client: ApiClient, found: ApiService, why: str) -> None:
    """Only if it is still as it was read."""
    conditions = {"uid": found.metadata.uid, "resourceVersion": found.metadata.resource_version}
    try:
        await client.request(
            "DELETE", OBJECT, {"preconditions": conditions}, timeout=CALL_TIME, on_standby=True
        )
    except ApiError as error:
        if error.status not in (404, 409):
            raise
    else:
        log.warning("APIService withdrawn", extra={"fields": {"detail": why}})


class Guard:
    def __init__(self, client: ApiClient, after: float = UNAVAILABLE_FOR) -> None:
        self._client, self._after = client, after
        self._failing = "", 0.0
        """The UID of the one that is unavailable, and when that was first seen."""

    async def round(self) -> ApiService | None:
        """Returns what it has read."""
        found = await read(self._client)
        if found is None or found.problem is None:
            self._failing = "", 0.0
            return found
        if self._failing[0] != found.metadata.uid:
            self._failing = found.metadata.uid, time.monotonic()
        if time.monotonic() >= self._failing[1] + self._after:
            await withdraw(self._client, found, found.problem)
        return found


async def guard(client: ApiClient, after: float) -> None:
    await keep_trying(Guard(client, after).round, "cannot guard the APIService")


async def keep_trying(round_: Callable[[], Awaitable[object]], event: str, pause: float = POLL) -> None:
    """Each new failure is logged once, as `event`."""
    complaint = ""
    while True:
        try:
            await round_()
            complaint = ""
        except (ApiError, ObjectError, OSError) as error:
            if complaint != str(error):
                log.warning(event, extra={"fields": {"error": str(error)}})
            complaint = str(error)
        await asyncio.sleep(pause)
