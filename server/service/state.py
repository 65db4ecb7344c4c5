"""Everything that one `fairweir serve` knows. Only its event loop may touch it."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Mapping, Sequence

from quota.devices.inventory import Inventory
from quota.elastic.engine import Engine
from quota.objects import Object
from server.cluster.cache import ClusterCache
from server.cluster.client import ApiClient
from server.service.copies import Copies
from server.service.explainers import Explainers
from server.service.job_shield import JobShield
from server.service.journal import Journal
from server.service.settings import Settings
from server.service.starts import Starts


class UnavailableError(Exception):
    """No answer can be trusted now. The message says why."""


class WrongModeError(Exception):
    """The call does not suit the way this server was started."""


class Cluster:
    """Make it before the cache starts."""

    def __init__(self, client: ApiClient, cache: ClusterCache) -> None:
        self.client, self.cache = client, cache
        self.job_shield = JobShield(client, cache)


class State:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        cluster: Cluster | None = None,
        objects: Sequence[Object] = (),
        workloads: Mapping[tuple[str, str, str], bytes] | None = None,
        devices: Inventory | None = None,
    ) -> None:
        self.settings, self.engine, self.cluster = settings, engine, cluster
        self.objects = objects
        """Of a standalone server: all that its files held."""
        self.workloads = workloads or {}
        """Of a standalone server: the whole JSON of its files' workloads, by kind, namespace and name."""
        self.devices = devices or Inventory(engine, is_live=cluster is not None)
        self.explainers = Explainers(engine, cluster.cache if cluster else None, objects)
        self.copies, self.starts = Copies(), Starts(self)
        self.journal = Journal(settings.shadow, engine.view.groups)
        self.changed = asyncio.Event()
        """Set when a waiting pod may have to be woken, so that this need not wait for the next tick."""
        self.left_out: set[str] = set()
        """In gate mode: the namespaces that are known not to be enforced."""
        self.draining = False
        self.loading: str | None = None
        """What is still to be done at the start, once the cache has its objects."""
        self.devices_loading: str | None = None
        """The same for devices, which are waited for only if a quota names one."""
        self.usage_loading: str | None = None
        """The same for usage, which is loaded last, and waited for only with a half-life or a budget."""
        self.usage_read = asyncio.Event()
        """It is clear until the first attempt to read the store is over."""
        self.usage_read.set()
        self.usage_problems: list[str] = []
        """What is wrong with the store of usage."""
        self.certificate_loading: str | None = None
        """Why there is no serving certificate yet. It fails the readiness probe, and stops nothing else."""
        self.is_api_available: bool | None = None
        """Whether the API server can reach the aggregated API. None if that is off."""
        self._standby: str | None = None
        self._term_ends = math.inf

    @property
    def standby(self) -> str | None:
        """Why another replica, and not this one, should be answering and writing.

        It reads the clock, because a process that was frozen meets its queued calls before it reads the Lease again.
        """
        if self._standby is None and time.monotonic() >= self._term_ends:
            return "this replica is a standby: its scheduler's term has ended"
        return self._standby

    @standby.setter
    def standby(self, reason: str | None) -> None:
        self._standby = reason

    def end_term_at(self, moment: float) -> None:
        """From this moment on the monotonic clock, no pod is judged and nothing is written to the cluster."""
        self._term_ends = moment
        # The only write in shadow mode is a Binding, which must never be held back.
        if self.cluster and not self.settings.shadow:
            self.cluster.client.writes_end_at = moment

    def unready(self) -> str | None:
        """Why the state should not be read. A standby is ready."""
        return self.lacks_objects() or self.usage_loading

    def lacks_objects(self) -> str | None:
        """Why the engine may not have all of the cluster's objects."""
        reason = self.cluster.cache.unavailable() or self.loading if self.cluster else None
        if self.devices_loading and not reason and self.devices.named.resources():
            return self.devices_loading
        return reason

    def inactive(self) -> str | None:
        """Why this replica should not decide on pods or write to the cluster."""
        return self.standby or self.unready()

    def require_ready(self) -> None:
        if reason := self.unready():
            raise UnavailableError(reason)

    def require_standalone(self) -> None:
        if self.cluster:
            raise WrongModeError(
                "in a cluster, groups, capacity and pods come from the API server: use kubectl"
            )
