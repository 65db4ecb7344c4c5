"""Takes and renews a Lease of fairweir's own. `Leader` then reads it as it would a scheduler's."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from quota.objects import ObjectError
from quota.objects.decode import decode
from server.cluster.client import ApiClient, ApiError, path_of
from server.controllers.lease import LEASES, Lease, LeaseSpec
from server.service.settings import LeaseSettings

log = logging.getLogger(__name__)

_TERM = 10
_RENEW_AFTER = 2.0
_TIMEOUT = 3.0
_CONFLICT = 409


class Candidate:
    def __init__(self, client: ApiClient, settings: LeaseSettings) -> None:
        self._client, self._settings = client, settings
        self._seen: Lease | None = None
        self._since = 0.0
        """When the claim was first seen as it is now."""
        self._failure = ""

    async def campaign(self, lease: Lease) -> None:
        """Call it with the Lease as it has just been read. One that does not exist has no resourceVersion."""
        now, claim, identity = time.monotonic(), lease.spec, self._settings.identity
        was_deleted = self._seen is not None and not lease.metadata.resource_version
        if self._seen is None or claim != self._seen.spec:
            self._since = now
        self._seen = lease if lease.metadata.resource_version or was_deleted else None
        if self._is_ours(lease):
            wait = _RENEW_AFTER
        else:
            # The holder of a Lease that was deleted may not have noticed yet.
            wait = claim.lease_duration_seconds if claim.holder_identity else _TERM * was_deleted
        if now >= self._since + wait:
            await self._write(lease, identity)

    async def resign(self) -> None:
        """Call it once nothing more is written. The next leader then need not wait for the term to end."""
        if not (self._seen and self._is_ours(self._seen)):
            return
        if await self._write(self._seen, "") != _CONFLICT:
            return
        # A renewal that was under way when the stop came has landed, or else another replica has taken over.
        path = path_of(LEASES, self._settings.namespace, self._settings.name)
        with suppress(ApiError, ObjectError):
            if self._is_ours(
                lease := decode(await self._client.request("GET", path, timeout=_TIMEOUT), Lease)
            ):
                await self._write(lease, "")

    def _is_ours(self, lease: Lease) -> bool:
        return lease.spec.holder_identity == self._settings.identity

    async def _write(self, lease: Lease, holder: str) -> int | None:
        """Returns the status of a failure."""
        namespace, name, version = (
            self._settings.namespace,
            self._settings.name,
            lease.metadata.resource_version,
        )
        renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = LeaseSpec(holder_identity=holder, lease_duration_seconds=_TERM, renew_time=renewed)
        body = {"metadata": {"name": name, "resourceVersion": version}, "spec": claim}
        method, path = (
            ("PUT", path_of(LEASES, namespace, name)) if version else ("POST", path_of(LEASES, namespace))
        )
        try:
            reply = await self._client.request(method, path, body, timeout=_TIMEOUT, on_standby=True)
            self._seen, self._since, self._failure = decode(reply, Lease), time.monotonic(), ""
        except ApiError as error:
            if error.status != _CONFLICT and self._failure != error.reason:
                self._failure = error.reason
                log.warning("cannot write the Lease", extra={"fields": {"error": str(error)}})
            return error.status
        return None
