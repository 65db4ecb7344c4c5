"""How much there is to share of each resource, from the nodes, the flavors and the stated capacity."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from quota.elastic.model.charge import Amounts
from quota.elastic.model.options import schedules
from quota.elastic.sharing.account import UNLIMITED

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState


def follow_capacity(state: QuotaState, only: Collection[str] | None = None) -> None:
    """A resource that neither a node nor the stated capacity names has no limit but the maxes.

    A pod's change names `only` its own resources, since other pods may have made up any number.
    """
    capacity, flavors, pools = state.nodes.capacity, state.flavors, state.tree.roots[""].accounts
    stated = (
        None if state.stated_capacity is None else flavors.with_plain_totals(state.stated_capacity).amounts
    )
    offered = capacity.total if stated is None else stated
    by_flavors = {name for each in flavors.by_name.values() for name in each.capacity}
    is_by_node = state.nodes.nodes and schedules(state.options)
    total, off_nodes = {}, state.capacity_off_nodes
    for name in {*pools, *offered, *by_flavors, *off_nodes} if only is None else only:
        if name in off_nodes and not (capacity.is_checked(name) or name in (stated or ())):
            total[name] = off_nodes[name]
        elif not is_by_node or capacity.is_checked(name) or name in (stated or ()) or name in by_flavors:
            if name in offered or name in by_flavors:
                total[name] = offered.get(name, 0)
        elif name in pools and pools[name].is_divided:
            total[name] = UNLIMITED
    if flavors.by_name:
        total = flavors.plain_part(total)
        for resource in list(filter(flavors.divides, total)):
            total |= _by_flavor(state, resource, total[resource], stated or {})
        only = None if only is None else [*only, *(name for each in only for name in flavors.of(each))]
    state.tree.set_capacity(total, only)
    for name in total.keys() & pools.keys() if flavors.by_name else ():
        pools[name].is_just_nodes = total[name] == capacity.by_flavor.get(name)


def _by_flavor(state: QuotaState, resource: str, plain: int, stated: Amounts) -> dict[str, int]:
    """What is stated for a flavor takes the place of its nodes', in the plain resource too unless that is stated.

    Where nothing tells how a resource is spread over the flavors, each may have all of it.
    """
    flavors, of_nodes = state.flavors, state.nodes.capacity.by_flavor
    names = dict(zip(flavors.of(resource), flavors.by_name.values(), strict=True))
    given = {name: it.capacity.amounts[resource] for name, it in names.items() if resource in it.capacity}
    given |= {name: stated[name] for name in names if name in stated}
    if not (given or resource in state.nodes.capacity.total) or plain == UNLIMITED:
        return dict.fromkeys(names, plain)
    if resource not in stated:
        counted = of_nodes if state.stated_capacity is None else {}
        plain += sum(amount - counted.get(name, 0) for name, amount in given.items())
    return {name: given.get(name, of_nodes.get(name, 0)) for name in names} | {resource: plain}
