"""The active replica registers the API, and says on the APIService where standbys can reach it."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from typing import Any

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from server.api.api_service import NAME, OBJECT, ApiService, read, withdraw
from server.api.guard import Guard
from server.api.names import GROUP, VERSION
from server.api.trust import Trust
from server.app.address import Address
from server.cluster.client import QUICK_CALL, ApiClient, ApiError
from server.service.settings import ApiSettings
from server.service.state import State

log = logging.getLogger(__name__)

ACTIVE = "fairweir.io/active"
"""An annotation: `v1:HOST:PORT`."""
_FIRST_PAUSE, _LONGEST_PAUSE = 10.0, 600.0
_RBAC = "rbac.authorization.k8s.io/v1"


class Registration:
    def __init__(self, state: State, client: ApiClient, trust: Trust, settings: ApiSettings) -> None:
        self._state, self._client, self._trust, self._settings = state, client, trust, settings
        self._guard = Guard(client)
        self.address: Address | None = None
        """This replica's address, once it listens."""
        self.active: Address | None = None
        """The address of the replica that was last seen to be active."""
        self._awaits_availability = False
        """This replica has made the APIService, which has yet to be seen available."""
        self._pause, self._paused_until = _FIRST_PAUSE, 0.0
        state.is_api_available = False

    async def round(self) -> None:
        found = await self._guard.round()
        service = found.spec.service if found else None
        is_own = bool(service and (service.namespace, service.name) == self._settings.service)
        self._state.is_api_available = bool(found and is_own and found.problem is None)
        if service and not is_own:
            raise ObjectError(
                f"it leads to {service.namespace}/{service.name}, and only one release can serve it"
            )
        self.active = _active(found)
        self._back_off_if_unreachable(found)
        if self._state.inactive() or self._state.draining or not self._trust.is_ready:
            return
        if found is None and time.monotonic() < self._paused_until:
            return
        if not (
            found and service and self.active == self.address and found.spec.ca_bundle == self._trust.bundle
        ):
            await self._apply()
            self._awaits_availability |= found is None

    async def leave(self) -> None:
        """Withdraw the APIService, since nobody may be left to do so. Another replica registers once it is active."""
        with suppress(ApiError, ObjectError):
            if (found := await read(self._client)) and _active(found) == self.address:
                await withdraw(self._client, found, "the active replica is stopping")

    def _back_off_if_unreachable(self, found: ApiService | None) -> None:
        """Where the API server cannot reach the replicas, as through a firewall, each try holds up namespaces again."""
        if found and found.problem is None:
            self._awaits_availability, self._pause = False, _FIRST_PAUSE
        elif found is None and self._awaits_availability:
            port = self.address and self.address.port
            remedy = f"let the API server reach port {port} of fairweir's pods"
            fields = {"remedy": remedy, "next_try_seconds": self._pause}
            log.warning("the APIService never became available", extra={"fields": fields})
            self._awaits_availability, self._paused_until = False, time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _apply(self) -> None:
        """By server-side apply, since that is the one way to create an object that RBAC can limit to a name."""
        namespace, name = self._settings.service
        metadata: dict[str, Any] = {"name": NAME, "annotations": {ACTIVE: f"v1:{self.address}"}}
        if owner := self._settings.owner:
            role = await self._client.request(
                "GET", f"/apis/{_RBAC}/clusterroles/{owner}", timeout=QUICK_CALL
            )
            uid = decode(role, Object).metadata.uid
            metadata["ownerReferences"] = [
                {"apiVersion": _RBAC, "kind": "ClusterRole", "name": owner, "uid": uid}
            ]
        spec = {
            "group": GROUP,
            "version": VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 10,
            "service": {"namespace": namespace, "name": name, "port": 443},
            "caBundle": self._trust.bundle,
        }
        await self._client.request(
            "PATCH",
            OBJECT,
            {
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": metadata,
                "spec": spec,
            },
            params={"fieldManager": "fairweir", "force": "true"},
            content_type="application/apply-patch+yaml",
            timeout=QUICK_CALL,
        )
        log.info("APIService registered", extra={"fields": {"address": str(self.address)}})


def _active(found: ApiService | None) -> Address | None:
    version, _, address = ((found and found.metadata.annotations) or {}).get(ACTIVE, "").partition(":")
    with suppress(ValueError):
        return Address.parse(address) if version == "v1" else None
    return None
