"""Writes each group's figures and problems back to its QuotaGroup or ElasticQuota, on change only."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from quota import ResourceList
from quota.elastic.engine import INVALID_ANNOTATION, GroupView, QuotaObject, StateView, readers
from quota.objects import ElasticQuota, ObjectError, QuotaGroup
from quota.objects.decode import decode
from quota.objects.kinds import QUOTA_GROUPS
from quota.objects.quota_group import QuotaGroupStatus
from quota.steps import Steps
from server.cluster.client import MERGE_PATCH, ApiClient, ApiError, path_of
from server.controllers.group_status import status_of, status_patch
from server.controllers.loop import RateLimit
from server.service.slices import run_sliced, sliced
from server.service.state import State
from server.service.waiting_counts import count_by_group

WRITES_PER_SECOND = 20
_RECHECK = 10.0
"""Seconds until objects are compared again though nothing changed here, as others may have overwritten them."""

_Figures = tuple[dict[str, int], dict[str, int], dict[str, int]]
"""Used, runtime and request."""


class StatusWriter:
    def __init__(self, state: State, client: ApiClient) -> None:
        self._state, self._client = state, client
        self._limit = RateLimit(WRITES_PER_SECOND, 5 * WRITES_PER_SECOND)
        self._settled: dict[QuotaObject, object] = {}
        """The version of the object, and what it should say, when it was last compared or written."""

    async def round(self) -> float:
        state, entries = self._state, list(self._state.engine.quota_objects.entries.values())
        self._settled = {entry: self._settled[entry] for entry in entries if entry in self._settled}
        has_groups = any(entry.kind is QUOTA_GROUPS for entry in entries)
        waiting = await run_sliced(_waiting_below(state.engine.view)) if has_groups else Counter()
        async for entry in sliced(entries):
            if (due := self._due(entry, waiting)) is None:
                continue
            seen, write = due
            if self._settled.get(entry) == seen:
                continue
            try:
                await write()
            except ApiError as error:
                if not error.object_is_gone:
                    state.journal.write_failed("status", entry.latest.object.metadata.key, error)
                if error.status in (0, 429):
                    return error.retry_after or 1.0
                # The next round tries again, where that may help, and no other object waits for it.
                if error.status >= 500:
                    continue
            if state.inactive():
                return math.inf
            self._settled[entry] = seen
        return _RECHECK

    def _due(
        self, entry: QuotaObject, waiting: Counter[str]
    ) -> tuple[object, Callable[[], Awaitable[None]]] | None:
        """What the object should say, and the call that writes it. None while that is not known."""
        engine, quota = self._state.engine, entry.latest.object
        group, version = engine.view.groups.get(entry.group), quota.metadata.resource_version
        if group is None:
            return None
        if isinstance(quota, ElasticQuota):
            figures = _figures(engine.view, group)
            return (version, figures, entry.note), partial(self._write, entry, quota, *figures)
        # Until the review, a new generation would be reported with the problems of the old.
        if not engine.quota_objects.is_reviewed:
            return None
        status = status_of(
            entry, quota, list(engine.view.figure_reader().figures(group)), waiting[group.name]
        )
        # The status of an object that cannot be read is not known either, and each write would call for the next.
        return ("" if entry.latest.unreadable else version, status), partial(
            self._write_status, entry, quota, status
        )

    async def _write_status(self, entry: QuotaObject, quota: QuotaGroup, status: QuotaGroupStatus) -> None:
        if status != quota.status:
            await self._patch(entry, "status", {}, status_patch(quota.status, status))

    async def _write(
        self,
        entry: QuotaObject,
        quota: ElasticQuota,
        used: dict[str, int],
        runtime: dict[str, int],
        request: dict[str, int],
    ) -> None:
        wanted = {
            readers.PREFIX + "runtime": _as_json(runtime),
            readers.PREFIX + "request": _as_json(request),
            # Before the first review, the note that the object has may be all that tells which spec is in force.
            **({INVALID_ANNOTATION: entry.note} if entry.problems or not entry.is_held else {}),
        }
        annotations = {
            key: text for key, text in wanted.items() if quota.metadata.annotations.get(key) != text
        }
        in_use = ResourceList.from_amounts(used)
        if not annotations and (entry.latest.unreadable or quota.status.used.without_zeros() == in_use):
            return
        # A merge patch removes only the keys that it sets to null.
        status = {"used": dict.fromkeys(quota.status.used) | in_use.to_strings()}
        written = await self._patch(entry, "", {"annotations": annotations}, status)
        # A CRD with a status subresource ignores the status in a write to the object itself.
        if written and written.status.used.without_zeros() != in_use:
            await self._patch(
                entry, "status", {}, {"used": dict.fromkeys(written.status.used) | in_use.to_strings()}
            )

    async def _patch(
        self, entry: QuotaObject, subresource: str, metadata: dict[str, Any], status: dict[str, Any]
    ) -> ElasticQuota | None:
        await self._limit.acquire()
        if self._state.inactive():
            return None
        meta = entry.latest.object.metadata
        path = path_of(entry.kind, meta.namespace, meta.name, subresource)
        patch = {"metadata": {"uid": meta.uid, **metadata}, "status": status}
        try:
            return decode(
                await self._client.request("PATCH", path, patch, content_type=MERGE_PATCH), ElasticQuota
            )
        except ObjectError:
            return None


def _waiting_below(view: StateView) -> Steps[Counter[str]]:
    """By group, with its descendants' pods."""
    below = Counter[str]()
    for name, count in (yield from count_by_group((yield from view.unplaced_pods()))).items():
        if group := view.groups.get(name):
            below.update({each.name: count for each in group.lineage()})
        yield
    return below


def _figures(view: StateView, group: GroupView) -> _Figures:
    figures = list(view.figure_reader().figures(group))
    return (
        {each.resource: each.used for each in figures if each.used},
        {each.resource: each.runtime or 0 for each in figures if group.shares},
        {each.resource: each.request for each in figures if each.request},
    )


def _as_json(amounts: dict[str, int]) -> str:
    return msgspec.json.encode(ResourceList.from_amounts(amounts).to_strings()).decode()
