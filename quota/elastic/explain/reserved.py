"""Reservations as people see them: those of a gang's members are one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from quota.elastic.explain.findings import Reserved
from quota.elastic.model.workload import GangWorkload
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.resources import ResourceList


def with_its_gang(state: QuotaState, one: Reservation) -> list[Reservation]:
    """With those of the other members that are not bound yet."""
    gang, table = state.gangs.by_key.get(one.gang), state.reservations
    held = (table.by_uid.get(uid) for uid in gang.started) if gang else ()
    return list(dict.fromkeys([*table.of_gang.get(one.gang, {}).values(), *filter(None, held), one]))


def nodes_of(reservations: Iterable[Reservation]) -> tuple[str, ...]:
    return tuple(sorted({node for each in reservations for node in each.nodes}))


def _vacancy(state: QuotaState, vacancy: Reservation) -> Reserved:
    pod = vacancy.workload.pod
    return Reserved(
        pod=pod,
        gang=pod.gang.key(pod.namespace) if pod.gang else "",
        group=vacancy.workload.group,
        kind=Kind.VACANCY,
        requests=pod.requests,
        nodes=nodes_of([vacancy]),
        awaits_victims=False,
        blocks_other_groups=True,
        vacant_for=max(0.0, vacancy.expires - state.now),
    )


def as_reserved(state: QuotaState, reservations: Iterable[Reservation]) -> Iterator[Reserved]:
    seen = set[str]()
    for one in reservations:
        workload = one.workload
        if one.kind is Kind.VACANCY:
            yield _vacancy(state, one)
            continue
        gang = workload.key if isinstance(workload, GangWorkload) else one.gang
        if gang and gang in seen:
            continue
        seen.add(gang)
        together, total = with_its_gang(state, one), Counter[str]()
        for each in together:
            total.update(state.flavors.plain_part(each.workload.charge.amounts))
        yield Reserved(
            pod=workload.pod,
            gang=gang,
            group=workload.group,
            kind=Kind.HOLD if together[0].is_held else together[0].kind,
            requests=ResourceList.from_amounts(total) if gang else workload.pod.requests,
            nodes=nodes_of(together),
            awaits_victims=not all(each.victims_gone for each in together),
            blocks_other_groups=not one.is_own_group_only,
            idle_for=one.starts_at - state.now if one.starts_at >= state.now + 1 else None,
        )
