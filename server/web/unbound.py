"""The pods that are on no node, by how far they have come."""

from __future__ import annotations

from typing import NamedTuple

from quota.elastic.engine import PodView, StateView
from quota.steps import Steps, in_slices


class Unbound(NamedTuple):
    waiting: list[PodView]
    unqueued: list[PodView]
    """Behind a scheduling gate of someone else's, or left to a scheduler that does not ask."""
    held: list[PodView]
    """They have passed quota, and are yet to be bound."""
    bound: int
    """How many others are on nodes."""


def unbound_pods(view: StateView) -> Steps[Unbound]:
    waiting, unqueued, held, bound = (yield from view.unplaced_pods()), [], [], 0
    for infos in in_slices(list(view.pods.values())):
        yield
        rest = [info for info in infos if not info.pod.node_name]
        bound += len(infos) - len(rest)
        for info in rest:
            if info.is_assigned:
                held.append(info)
            elif not info.pod.schedulable and info.pod.terminates_at is None:
                unqueued.append(info)
    return Unbound(waiting, unqueued, held, bound)
