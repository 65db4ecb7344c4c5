"""Which of some pods that do not exist yet would make up their gang's minimum."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.gang import MOST_MEMBERS, Gang, Minimum, disagreement


class AlikeMembers(NamedTuple):
    gang: Gang
    group: str
    pods: int


def line_up(key: str, candidates: Sequence[AlikeMembers]) -> list[int] | Decision:
    """How many of each the minimum takes: what its roles need, and then in this order. Or why it cannot be met."""
    stated, total = {each.gang for each in candidates}, sum(each.pods for each in candidates)

    def refused(reason: Reason, detail: str) -> Decision:
        return Decision(False, reason, candidates[0].group, detail=detail, gang=key)

    if len({each.group for each in candidates}) > 1:
        return refused(Reason.INVALID_GANG, "its pods are in different quota groups")
    if problem := disagreement(stated):
        return refused(Reason.INVALID_GANG, problem)
    minimum = Minimum.of(stated)
    if minimum is None:
        return refused(Reason.INCOMPLETE_GANG, "none of its pods states its size")
    if max(minimum.size, total) > MOST_MEMBERS:
        return refused(Reason.INVALID_GANG, f"it has more than {MOST_MEMBERS} pods")
    lacking, taken = Counter(minimum.roles), []
    for each in candidates:
        taken.append(min(each.pods, lacking[each.gang.role]))
        lacking[each.gang.role] -= taken[-1]
    if total < minimum.size:
        return refused(Reason.INCOMPLETE_GANG, f"it needs {minimum.size} pods, and only {total} would exist")
    if +lacking:
        return refused(Reason.INCOMPLETE_GANG, f"too few of its pods of role {min(+lacking)} would exist")
    left = minimum.size - sum(taken)
    for number, each in enumerate(candidates):
        more = min(left, each.pods - taken[number])
        taken[number], left = taken[number] + more, left - more
    return taken
