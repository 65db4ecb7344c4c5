"""The ways to confine a workload that accepts several flavors, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from quota.elastic.model.flavor import NO_FLAVOR, flavored
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import GangWorkload, Workload

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState

W = TypeVar("W", bound=Workload)

_MOST_MIXTURES = 16
"""For a gang with several kinds of member. Giving them all one flavor is tried first, and does not count."""


def choices(state: QuotaState, workload: W) -> Iterator[W]:
    """Just the workload itself, unless its flavor is open."""
    if not workload.charge.is_open:
        yield workload
    elif isinstance(workload, GangWorkload):
        options = _by_kind(state, workload)
        firsts = dict.fromkeys(chain(*options.values()))
        uniform = (tuple([each if each in its else its[0] for its in options.values()]) for each in firsts)
        for mixture in dict.fromkeys(chain(uniform, islice(product(*options.values()), _MOST_MIXTURES))):
            chosen = dict(zip(options, mixture, strict=True))
            yield workload.with_kinds(
                [
                    _all_confined(
                        state, alike, chosen.get(alike[0].shape, chosen.get(alike[0].info.gang_kind))
                    )
                    for alike in workload.kinds
                ]
            )
    else:
        for flavor in _in_order(state, workload, 1):
            yield workload.confined(flavor, state.flavors)


def as_on_node(state: QuotaState, workload: W, node: str) -> W:
    known = state.nodes.nodes.get(node) if workload.charge.is_open else None
    return workload.confined(known.flavor, state.flavors) if known else workload


def flavors_for(state: QuotaState, info: PodInfo) -> tuple[str, ...]:
    """A member keeps to the flavor of the members like it that have started, while it can run there at all."""
    gang = state.gangs.of(info.pod)
    kept = [each for each in info.flavors if gang and (info.gang_kind, each) in gang.started_flavors]
    return tuple(kept) or info.flavors


def _by_kind(state: QuotaState, gang: GangWorkload) -> dict[object, Sequence[str]]:
    """The flavors that all members of a kind accept. If there is none, each set of alike members chooses by itself."""
    kinds: dict[object, list[Sequence[Workload]]] = {}
    for alike in gang.kinds:
        if alike[0].info.flavors:
            kinds.setdefault(alike[0].info.gang_kind, []).append(alike)
    options: dict[object, Sequence[str]] = {}
    for kind, sets in kinds.items():
        each_set = [_in_order(state, alike[0], sum(map(len, sets))) for alike in sets]
        if common := [flavor for flavor in each_set[0] if all(flavor in its for its in each_set)]:
            options[kind] = common
        else:
            options |= {alike[0].shape: its for alike, its in zip(sets, each_set, strict=True)}
    return options


def _in_order(state: QuotaState, workload: Workload, count: int) -> Sequence[str]:
    """The flavors to try for `count` pods like this one.

    First comes the one that it has a turn or a nomination on, then those where its effective min covers them.
    """
    flavors, group = flavors_for(state, workload.info), state.groups.get(workload.group)
    table, scales = state.reservations, state.options.scale_min
    own = table.by_uid.get(workload.uid)
    kept = own.workload.flavor if own and (own.is_ready or own.kind.is_nomination) else None
    if not (group and group.flavored_mins) and kept is None:
        return flavors
    amounts = state.flavors.divided_part(workload.pod.requests)

    def is_guaranteed(flavor: str) -> bool:
        return flavor != NO_FLAVOR and any(
            (account := group.accounts.get(flavored(resource, flavor)) if group else None)
            and account.min_covers(table.quota.used.get(account, 0) + count * amount, scales)
            for resource, amount in amounts.items()
        )

    return sorted(flavors, key=lambda each: (each != kept, not is_guaranteed(each)))


def _all_confined(state: QuotaState, alike: Sequence[Workload], flavor: str | None) -> Sequence[Workload]:
    first = alike[0].confined(flavor, state.flavors)
    if first is alike[0]:
        return alike
    return [first, *(replace(each, charge=first.charge, flavor=flavor, open_form=each) for each in alike[1:])]
