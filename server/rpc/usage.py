"""ListGroupUsage."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import groupby

from quota.elastic import ROOT, InvalidError, NotFoundError
from quota.elastic.engine import Engine
from server.rpc.convert import read_text
from server.rpc.generated import usage_pb2 as pb
from server.rpc.paging import page
from server.service import clock
from server.service.namespaces import require_namespace
from server.service.queues import groups_of
from server.service.slices import run_sliced, sliced
from server.service.state import State
from server.service.usage_gaps import usage_gaps

_DEFAULT_PAGE = 100


async def list_group_usage(state: State, request: pb.ListGroupUsageRequest) -> pb.ListGroupUsageResponse:
    state.require_ready()
    since, until = _read_day("since", request.since), _read_day("until", request.until)
    if since and until and since > until:
        raise InvalidError(f"since ({since}) is after until ({until})")
    engine, ledger = state.engine, state.engine.usage
    await state.usage_read.wait()
    await run_sliced(engine.count_usage(clock.now()))
    wanted = {read_text("each of groups", name) async for name in sliced(request.groups)}
    known = ledger.groups()
    if request.namespace:
        require_namespace(state, read_text("namespace", request.namespace))
        own = await run_sliced(groups_of(state, request.namespace))
        if others := wanted.difference(own):
            raise NotFoundError(f"{min(others)!r} is not a group of namespace {request.namespace}")
        known = sorted(own)
    if unknown := wanted.difference(known, engine.view.groups):
        raise NotFoundError(f"there is no group {min(unknown)!r}, and no usage is kept under that name")
    names, token = page(sorted(wanted) or known, request.page_size or _DEFAULT_PAGE, request.page_token)
    first, last = max(since or date.min, ledger.first_day), min(until or date.max, ledger.today)
    if first > last:
        raise InvalidError(f"usage is kept only for the days from {ledger.first_day} to {ledger.today}")
    response = pb.ListGroupUsageResponse(next_page_token=token, since=str(first), until=str(last))
    async for name in sliced(names):
        response.rows.extend(_rows(engine, name, first, last, request.daily))
    if since and since < first:
        response.problems.append(f"the days before {first} are no longer kept")
    response.problems.extend(usage_gaps(state, first, last))
    return response


def _rows(engine: Engine, name: str, first: date, last: date, daily: bool) -> Iterator[pb.GroupUsage]:
    group = engine.view.groups.get(name)
    parent = group.spec.parent if group and group.spec.parent != ROOT else ""
    days = sorted(engine.usage.daily(name, first, last), key=lambda each: each.resource.partition("@"))
    for (key, day), alike in groupby(days, lambda each: (each.resource, str(each.day) if daily else "")):
        (resource, _, flavor), parts = key.partition("@"), list(alike)
        yield pb.GroupUsage(
            group=name,
            parent=parent,
            resource=resource,
            flavor=flavor,
            day=day,
            owned_hours=sum(each.owned for each in parts),
            borrowed_hours=sum(each.borrowed for each in parts),
            direct_hours=sum(each.direct for each in parts),
        )


def _read_day(field: str, text: str) -> date | None:
    if not text:
        return None
    with suppress(ValueError):
        return date.fromisoformat(text)
    raise InvalidError(f"{field}: {text[:40]!r} is not a date, such as 2026-03-01")
