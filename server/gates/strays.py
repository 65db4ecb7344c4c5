"""Releases, unjudged, the gated pods of shadow mode, and of the namespaces in which quota is not enforced."""

from __future__ import annotations

import asyncio
import logging
from itertools import islice

from quota.objects import Pod
from quota.objects.kinds import PODS
from server.cluster.client import ApiError
from server.gates.marks import is_gated
from server.gates.scope import Scope
from server.gates.writes import release_unjudged
from server.service.state import Cluster, State

log = logging.getLogger(__name__)

_AT_ONCE = 16
_TICK, _RETRY_AFTER = 0.1, 2.0


class Strays:
    def __init__(self, state: State, cluster: Cluster, scope: Scope) -> None:
        self._state, self._client, self._scope = state, cluster.client, scope
        self._pods: dict[str, Pod] = {}
        cluster.cache.subscribe(PODS, self._on_pod)
        scope.on_change.append(lambda pod: self._on_pod(pod, pod))

    async def run(self) -> None:
        while True:
            some = [] if self._state.inactive() else list(islice(self._pods.values(), _AT_ONCE))
            outcomes = await asyncio.gather(*map(self._release, some))
            await asyncio.sleep(0 if any(outcomes) else _RETRY_AFTER if some else _TICK)

    async def _release(self, pod: Pod) -> bool:
        """One that cannot be released goes to the back."""
        meta = pod.metadata
        try:
            if self._state.settings.shadow or await self._scope.confirms_left_out(
                self._client, meta.namespace
            ):
                await release_unjudged(self._client, meta.namespace, meta.name, meta.uid, pod.status.message)
                log.info("released unjudged", extra={"fields": {"pod": meta.key}})
                self._pods.pop(meta.uid, None)
                return True
        except ApiError as error:
            if not error.object_is_gone:
                self._state.journal.write_failed("release", meta.key, error)
        if latest := self._pods.pop(meta.uid, None):
            self._pods[meta.uid] = latest
        return False

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if (
            new
            and is_gated(new)
            and (self._state.settings.shadow or new.metadata.namespace in self._scope.left_out)
        ):
            self._pods[new.metadata.uid] = new
        elif self._pods and (either := new or old):
            self._pods.pop(either.metadata.uid, None)
