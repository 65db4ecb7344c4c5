"""ResourceQuota usage and admission, over whatever objects the server has."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, TypeVar

from quota.elastic import InvalidError
from quota.objects import Object, ObjectError, PersistentVolumeClaim, kinds
from quota.objects.pod import PodSpec
from quota.resourcequota import (
    Ledger,
    NotSyncedError,
    QuotaUsage,
    ScopeError,
    Verdict,
    namespace_usage_in_slices,
)
from quota.resourcequota.dryrun.forecast import DryRun, served_as
from quota.resourcequota.lister import namespace_of
from quota.steps import Steps
from server.service.checks.listers import lister_of
from server.service.slices import run_sliced, sliced
from server.service.state import State, UnavailableError, WrongModeError

T = TypeVar("T")

OFF = "ResourceQuotas are not checked: the server runs with --no-resource-quotas"
_PATIENCE = 3.0
"""Seconds for which a call waits for a list, since one begins whenever a quota names another kind."""


class ResourceQuotas:
    def __init__(self, state: State) -> None:
        self._state, self.lister = state, lister_of(state)

    async def namespaces(self) -> list[str]:
        """Those that have a ResourceQuota, sorted."""
        await self.usage("")  # No quota is there, but it fails as any namespace would if none can be read.
        return sorted({namespace_of(quota) async for quota in sliced(self.lister.quotas())})

    async def usage(self, namespace: str, patience: float = _PATIENCE) -> list[QuotaUsage]:
        return await self.run(lambda: self.usage_in_steps(namespace), patience)

    async def admit(self, item: Object, old: Object | None) -> tuple[Verdict, list[str]]:
        """The API server's answer, and what it had to leave out."""

        def steps() -> Steps[tuple[Verdict, list[str]]]:
            usages = yield from self.usage_in_steps(namespace_of(item), served_as(item, self.lister))
            verdict = DryRun(self.lister, Ledger(usages, datetime.now(UTC))).check(item, old)
            spec = getattr(item, "spec", None)
            pod, claims = spec if isinstance(spec, PodSpec) else None, isinstance(item, PersistentVolumeClaim)
            return verdict, list(self.skipped_defaults(namespace_of(item), pod, claims))

        return await self.run(steps)

    def usage_in_steps(self, namespace: str, only: str | None = None) -> Steps[list[QuotaUsage]]:
        if not self._state.settings.resource_quotas:
            raise WrongModeError(OFF)
        if reason := self.lister.why_unknown(kinds.RESOURCE_QUOTAS.resource, namespace):
            raise UnavailableError(reason)
        return namespace_usage_in_slices(namespace, self.lister, datetime.now(UTC), only=only)

    def skipped_defaults(self, namespace: str, pod: PodSpec | None, claims: bool) -> Iterator[str]:
        """A warning for each kind that would bear on such a pod, or on claims, and cannot be listed."""
        in_cluster = self._state.cluster is not None
        sources: list[tuple[kinds.Kind[Any], object]] = [
            (kinds.LIMIT_RANGES, pod or claims),
            (kinds.PRIORITY_CLASSES, pod and (in_cluster or pod.priority_class_name)),
            (kinds.RUNTIME_CLASSES, pod and pod.runtime_class_name),
            (kinds.STORAGE_CLASSES, claims),
        ]
        for kind, matters in sources:
            scope = namespace if kind.namespaced else ""
            if matters and (reason := self.lister.why_unknown(kind.resource, scope)):
                yield f"{kind.name} defaults and rules were not applied: {reason}"

    async def run(self, steps: Callable[[], Steps[T]], patience: float = _PATIENCE) -> T:
        """Do the work in slices, from the start again if a list has not synced. Errors become the server's."""
        deadline = time.monotonic() + patience
        while True:
            self._state.require_ready()
            try:
                return await run_sliced(steps())
            except NotSyncedError as error:
                if time.monotonic() >= deadline:
                    raise UnavailableError(str(error)) from None
            except ScopeError as error:
                raise WrongModeError(str(error)) from None
            except ObjectError as error:
                raise InvalidError(str(error)) from None
            await asyncio.sleep(0.1)
