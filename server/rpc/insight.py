"""The calls of QuotaService that explain and predict."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from quota.elastic import Flavor, InvalidError, QuotaSpec
from quota.elastic.engine import Change, Violation, names_given_twice, readers, superseded
from quota.objects import ObjectError
from quota.objects.decode import decode_object
from quota.objects.flavor import FlavorObject
from quota.objects.kind_words import names_kind
from quota.objects.quotas import GroupObject
from server.rpc.convert import read_resources, read_text
from server.rpc.errors import rpc
from server.rpc.generated import insight_pb2 as pb
from server.rpc.insight_replies import write_explanation, write_forecast, write_violations
from server.service.explain import explain_named, explain_workload, reclaim_mode
from server.service.slices import run_sliced, sliced
from server.service.state import State
from server.service.what_if import WhatIf, unchecked

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000


class InsightCalls:
    def __init__(self, state: State, for_tenants: bool = False, waits_for_starts: bool = True) -> None:
        """With `for_tenants`, an answer names no pod or workload outside the namespace that was asked about."""
        self._state, self._for_tenants, self._waits_for_starts = state, for_tenants, waits_for_starts
        self._what_if = WhatIf(state)
        self._explaining = asyncio.Lock()
        """Each explanation in progress would add a slice to every turn of the loop."""

    async def _wait_for_starts(self) -> None:
        if self._waits_for_starts:
            await self._state.starts.current()

    @rpc
    async def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        state = self._state
        state.require_ready()
        namespace = request.namespace and read_text("namespace", request.namespace)
        name, kind = read_text("name", request.name), request.kind and read_text("kind", request.kind)
        await self._wait_for_starts()
        async with self._explaining:
            if kind and not names_kind(kind, "Pod"):
                explanation = await explain_workload(state, namespace, kind, name, self._for_tenants)
            else:
                explanation = await explain_named(state, namespace, name, self._for_tenants)
        response = write_explanation(explanation, state.settings.shadow)
        response.reclaim_mode = reclaim_mode(state.settings).value
        return response

    @rpc
    async def WhatIf(self, request: pb.WhatIfRequest) -> pb.WhatIfResponse:
        limit = read_limit(request.limit)
        deleted = frozenset([read_text("each of delete", name) async for name in sliced(request.delete)])
        capacity = read_resources("capacity", request.capacity) if request.capacity else None
        specs, flavors, errors, misread = await _read_specs(request.objects_json)
        state = self._state
        change = Change(specs, deleted, capacity, is_of_objects=state.settings.in_cluster)
        if flavors:
            state.require_ready()
            given = {each.name for each in flavors}
            kept = [] if request.prune else [it for it in state.engine.list_flavors() if it.name not in given]
            change = replace(change, flavors=(*kept, *flavors))
        if request.prune:
            state.require_ready()
            change = change.pruning(group.spec for group in state.engine.view.groups.values())
        doubts = self._what_if.doubts(change)
        result = errors[:limit] or await self._what_if.forecast(change, limit)
        if isinstance(result, list):
            response = write_violations(result)
        else:
            response = await run_sliced(write_forecast(result))
            response.reclaim_mode = reclaim_mode(state.settings).value
            doubts += [*self._what_if.doubts(change), *unchecked(result), *misread]
            response.unchecked.extend(list(dict.fromkeys(doubts))[:limit])
            response.evictions_checked = not response.unchecked
        if request.prune:
            pruned = sorted(change.deleted - deleted)
            response.pruned.CopyFrom(pb.WhatIfResponse.Names(names=pruned[:limit], total=len(pruned)))
        return response


def read_limit(limit: int) -> int:
    if limit < 0:
        raise InvalidError("limit cannot be negative")
    return min(limit or DEFAULT_LIMIT, MAX_LIMIT)


async def _read_specs(
    texts: Sequence[str],
) -> tuple[tuple[QuotaSpec, ...], list[Flavor], list[Violation], list[str]]:
    """The specs and flavors, what keeps them from being read, and the parts of them that were passed over."""
    specs: list[QuotaSpec] = []
    flavors: list[Flavor] = []
    errors: list[Violation] = []
    misread: list[str] = []
    async for index, text in sliced(enumerate(texts)):
        try:
            quota = decode_object(text)
        except ObjectError as error:
            raise InvalidError(f"objects_json[{index}]: {error}") from None
        if isinstance(quota, FlavorObject):
            flavors.append(readers.flavor_from_object(quota))
            continue
        if not isinstance(quota, GroupObject):
            raise InvalidError(
                f"objects_json[{index}]: a {quota.api_version} {quota.kind} "
                "is not an ElasticQuota, a QuotaGroup or a Flavor"
            )
        reading = readers.read_spec(quota)
        errors += map(Violation.of, reading.errors)
        misread += [f"a part of group {reading.spec.name} was not read: {each}" for each in reading.warnings]
        specs.append(reading.spec)
    passed_over = superseded(specs)
    specs = [spec for at, spec in enumerate(specs) if at not in passed_over]
    return tuple(specs), flavors, errors + names_given_twice(specs), misread
