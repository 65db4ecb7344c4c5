"""The sentences on a pod's place in the queue, and on what is reserved."""

from __future__ import annotations

import math
from collections.abc import Iterator

from quota.durations import duration_text
from quota.elastic.explain.findings import (
    QueuePlace,
    Reserved,
)
from quota.elastic.explain.wording.phrases import counted, listed, on_nodes
from quota.elastic.state.reservation import Kind

_RESERVED_AS = {
    Kind.HOLD: "has passed quota and is being bound",
    Kind.TURN: "has its turn",
    Kind.HEAD: "is the head of {group}'s queue",
    Kind.RECLAIM: "reclaim has nominated",
    Kind.PREEMPTION: "the scheduler has nominated",
    Kind.VACANCY: "runs and has lost a member. It is kept for up to {seconds}s more",
}


def queue_lines(place: QueuePlace, group: str, noun: str) -> Iterator[str]:
    if not place.is_enforced:
        if place.ahead:
            yield f"Queue: {counted(place.ahead, 'waiting pod')} of this group would be tried first."
    elif place.backs_off_for is not None:
        yield (
            f"Queue: it missed its turn, and is back in the queue in {math.ceil(place.backs_off_for)}s. "
            "The scheduler's events for it say why it did not start."
        )
    else:
        names = place.first_ahead
        behind = f", behind {listed(names, place.ahead - len(names))}" if names else ""
        yield f"Queue: it is number {place.ahead + 1} of {place.waiting} in {group}'s queue{behind}."
    if place.yields_to_services:
        yield "Kept: nothing, as this pod needs room that pods with restartPolicy Always hold, and they have not ended."
    if place.own:
        yield f"Kept: {_reserved(place.own, f'this {noun}')}{_whom_it_holds_back(place.own, place.overdue_in)}."
    yield from (f"Kept: {_reserved(each, each.name)}{_idle_for(each)}." for each in place.against)


def _reserved(reserved: Reserved, name: str) -> str:
    why = _RESERVED_AS[reserved.kind].format(
        group=reserved.group, seconds=math.ceil(reserved.vacant_for or 0)
    )
    return (
        f"{reserved.requests.without_zeros() or 'a place'}{on_nodes(reserved.nodes)} for {name}, which {why}"
    )


def _whom_it_holds_back(own: Reserved, overdue_in: float | None) -> str:
    if own.kind is not Kind.HEAD:
        return ""
    if overdue_in is not None:
        later = f". In {math.ceil(overdue_in)}s, no pod behind it may" if overdue_in < math.inf else ""
        return f". No pod of its group with a lower priority may take what is freed{later}"
    return f". No pod behind it{' in any group' * own.blocks_other_groups} may take what is freed"


def _idle_for(reserved: Reserved) -> str:
    if reserved.idle_for is None:
        return ""
    most = duration_text(math.floor(reserved.idle_for))
    return (
        f". A pod may use it meanwhile if its activeDeadlineSeconds and grace period come to at most {most}"
    )
