"""Makes this sidecar the active one while, and only while, the scheduler beside it holds a Lease, or it does itself.

It goes by what it reads, and takes no time from the Lease: clocks differ between machines, but durations do not.
"""

from __future__ import annotations

import asyncio
import logging
import math
import time

from quota.objects import ObjectError
from quota.objects.decode import decode
from server.cluster.client import ApiError, path_of
from server.controllers.candidate import Candidate
from server.controllers.lease import LEASES, Lease, LeaseSpec
from server.service.settings import LeaseSettings
from server.service.slices import run_sliced
from server.service.state import Cluster, State

log = logging.getLogger(__name__)

_POLL = 0.5
"""Seconds between reads. A watch could not say how late its news is, and a consistent read can."""
_READ_TIMEOUT = 5.0
_SETTLE = 1.0
"""Seconds that the last leader gets, if it gave up the Lease early, to notice and for its Bindings to land."""


class Leader:
    def __init__(self, state: State, cluster: Cluster, lease: LeaseSettings) -> None:
        self._state, self._cluster, self._lease = state, cluster, lease
        self._title = f"the Lease {lease.namespace}/{lease.name}"
        self._candidate = Candidate(cluster.client, lease) if lease.is_own else None
        self._holder = "it" if lease.is_own else "its scheduler"
        self._claim = LeaseSpec()
        self._read_at = -math.inf
        """When the read began that last returned `_claim`."""
        self._term_ends = -math.inf
        """No other scheduler can take the Lease before this, unless ours gives it up."""
        self._failure = ""
        self._takeover: asyncio.Task[None] | None = None
        """Running or done, for as long as the term lasts."""
        self._step_down(f"{self._title} has not been read yet")

    async def run(self) -> None:
        try:
            await self._follow()
        finally:
            if self._candidate:
                self._step_down("it is stopping")
                await self._candidate.resign()

    async def _follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                if (lease := await self._read()) and self._candidate and self._may_lead():
                    await self._candidate.campaign(lease)
                holder = self._claim.holder_identity
                if time.monotonic() >= self._term_ends:
                    self._step_down(self._why_not())
                    if holder and not self._is_ours(holder):
                        await self._forget_promises()
                elif self._takeover is None:
                    self._takeover = tasks.create_task(self._take_over())
                elif self._takeover.done():
                    self._state.end_term_at(self._term_ends)
                await asyncio.sleep(self._within_term(_POLL))

    def _may_lead(self) -> bool:
        """A replica that has lost touch with the cluster's objects leaves the Lease to one that has not."""
        return not (self._state.unready() or self._state.draining)

    async def _read(self) -> Lease | None:
        began = time.monotonic()
        path = path_of(LEASES, self._lease.namespace, self._lease.name)
        try:
            async with asyncio.timeout(self._within_term(_READ_TIMEOUT)):
                lease = decode(await self._cluster.client.request("GET", path), Lease)
        except (ApiError, ObjectError, TimeoutError) as error:
            if not isinstance(error, ApiError) or error.status != 404:
                failure = str(error) or "the API server did not answer in time"
                if not self._failure:
                    log.warning("cannot read the Lease", extra={"fields": {"error": failure}})
                self._failure = failure
                return None
            lease = Lease()
        claim = lease.spec
        if claim.holder_identity != self._claim.holder_identity:
            self._term_ends = -math.inf
            # Even from one run of our own scheduler to the next, another may have led in between.
            if self._takeover:
                self._step_down(f"{self._title} has changed hands")
        if claim != self._claim and self._is_ours(claim.holder_identity):
            # It was renewed after the previous read began, and rivals count its duration from later still.
            self._term_ends = self._read_at + claim.lease_duration_seconds
        self._claim, self._read_at, self._failure = claim, began, ""
        return lease

    async def _take_over(self) -> None:
        self._stand_by(f"catching up with the cluster, now that {self._holder} holds {self._title}")
        await asyncio.sleep(_SETTLE)
        await self._cluster.cache.catch_up()
        self._state.end_term_at(self._term_ends)
        self._state.standby = None
        log.info("active", extra={"fields": {"holder": self._claim.holder_identity}})

    def _step_down(self, reason: str) -> None:
        if self._takeover:
            self._takeover.cancel()
            self._takeover = None
        self._state.end_term_at(-math.inf)
        self._stand_by(reason)

    def _stand_by(self, reason: str) -> None:
        if self._state.standby != (text := f"this replica is a standby: {reason}"):
            self._state.standby = text
            log.info("standby", extra={"fields": {"detail": reason}})

    async def _forget_promises(self) -> None:
        """Another scheduler leads, so ours binds nothing more. Short of that, what it was promised stands."""
        await run_sliced(self._state.engine.forget_promises())

    def _is_ours(self, holder: str) -> bool:
        """kube-scheduler calls itself by its host's name, an underscore and a UUID that is new in each run."""
        return self._lease.identity in (holder, holder.rpartition("_")[0])

    def _why_not(self) -> str:
        holder = self._claim.holder_identity
        if self._failure:
            return f"{self._title} cannot be read ({self._failure})"
        if self._is_ours(holder):
            return f"{self._holder} has not been seen to renew {self._title}"
        return f"{self._title} is held by {holder or 'nobody'}, not by {self._lease.identity}"

    def _within_term(self, seconds: float) -> float:
        """The wait, cut short so that a leader is awake when its term ends."""
        return max(0.001, min(seconds, self._term_ends - time.monotonic())) if self._takeover else seconds
