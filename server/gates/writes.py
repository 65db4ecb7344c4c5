"""Patches a gated pod, and finds out for certain whether that has happened."""

from __future__ import annotations

import asyncio
import enum
import time

from quota.objects import ObjectError, Pod
from quota.objects.decode import decode
from quota.objects.kinds import PODS
from server.cluster.client import JSON, METADATA_ONLY, STRATEGIC_PATCH, ApiClient, ApiError, path_of
from server.gates.marks import MESSAGE_PREFIX, WITHOUT_GATE, is_gated, released_on
from server.gates.patches import WITHOUT_MESSAGE, Patch, only_for
from server.service.state import State

_TIMEOUT = 10.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_PATIENCE = 5.0
"""Seconds for which a refusal is not final. An API server that has just started refuses everyone."""


class PatchOutcome(enum.Enum):
    DONE = enum.auto()
    """The patch is in, or the pod has been released."""
    OUTDATED = enum.auto()
    """The pod has changed or gone, or another replica leads. No try of this patch can land any more."""
    REFUSED = enum.auto()


class GatedPod:
    """Every try names one version of the pod. So once the pod is seen at another, no earlier try can still land."""

    def __init__(self, state: State, client: ApiClient, record: Pod) -> None:
        self._state, self._client, self.record = state, client, record
        self._path = path_of(PODS, record.metadata.namespace, record.metadata.name)
        self.error: ApiError | None = None

    async def patch(self, patch: Patch, of_status: bool = False) -> PatchOutcome:
        """It tries for as long as the API server gives no answer, or none that is final."""
        pause, refused_until = _SHORTEST_PAUSE, None
        while True:
            try:
                await self._send(patch, of_status)
                return PatchOutcome.DONE
            except ApiError as error:
                if error.status != 409 and not error.object_is_gone:
                    self._note(error)
                wait = error.retry_after or pause
                is_refusal = error.is_refusal
            refused_until = (refused_until or time.monotonic() + _PATIENCE) if is_refusal else None
            await asyncio.sleep(min(wait, _LONGEST_PAUSE))
            pause = min(2 * pause, _LONGEST_PAUSE)
            try:
                outcome = await self._look_again()
            except ApiError:
                # The next leader reads the pods afresh, and no write outlives this one's term.
                if self._state.standby:
                    return PatchOutcome.OUTDATED
                continue
            if outcome or self._state.standby:
                return outcome or PatchOutcome.OUTDATED
            if refused_until and time.monotonic() >= refused_until:
                return PatchOutcome.REFUSED

    async def _send(self, patch: Patch, of_status: bool) -> None:
        if not of_status and self.record.status.message.startswith(MESSAGE_PREFIX):
            await self._send(WITHOUT_MESSAGE, of_status=True)
        reply = await self._client.request(
            "PATCH",
            f"{self._path}/status" if of_status else self._path,
            only_for(self.record, patch),
            params={"timeout": f"{_TIMEOUT - 1:g}s"},
            content_type=STRATEGIC_PATCH,
            accept=JSON if of_status else METADATA_ONLY,
            timeout=_TIMEOUT,
        )
        if of_status:
            self.record = _decoded(reply)

    async def _look_again(self) -> PatchOutcome | None:
        """None if the pod is still the one that was admitted, and is gated."""
        try:
            now, was = _decoded(await self._client.request("GET", self._path, timeout=_TIMEOUT)), self.record
        except ApiError as error:
            if error.status == 404:
                return PatchOutcome.OUTDATED
            raise
        if now.metadata.uid == was.metadata.uid and not is_gated(now) and released_on(now) is not None:
            return PatchOutcome.DONE
        if _as_judged(now) != _as_judged(was):
            return PatchOutcome.OUTDATED
        self.record = now
        return None

    def _note(self, error: ApiError) -> None:
        if self.error is None:
            self._state.journal.write_failed("release", self.record.metadata.key, error)
        self.error = error


async def release_unjudged(client: ApiClient, namespace: str, name: str, uid: str, message: str) -> None:
    """It leaves no mark. `message` is that of the pod's status. Raises `ApiError`."""
    path, this_pod = path_of(PODS, namespace, name), {"metadata": {"uid": uid}}
    if message.startswith(MESSAGE_PREFIX):
        await client.request(
            "PATCH", f"{path}/status", this_pod | WITHOUT_MESSAGE, content_type=STRATEGIC_PATCH
        )
    await client.request("PATCH", path, this_pod | {"spec": WITHOUT_GATE}, content_type=STRATEGIC_PATCH)


def _as_judged(pod: Pod) -> tuple[object, ...]:
    meta = pod.metadata
    return meta.uid, meta.labels, meta.annotations, meta.deletion_timestamp, pod.spec


def _decoded(reply: bytes) -> Pod:
    try:
        return decode(reply, Pod)
    except ObjectError as error:
        raise ApiError(0, "Unreadable", str(error)) from None
