"""The answer for a member of a gang that is not whole. It passes only with the others."""

from __future__ import annotations

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit
from quota.elastic.admission.gang_room import still_stands
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.pod import PodInfo
from quota.elastic.nodes.packing import EVERY_NODE
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind

_NOT_ALL_SEEN = "not all of its pods have been seen yet"
_BEYOND = "this pod is beyond its minimum, which starts first"
_NO_ROOM = "it waits until there is room for all of its pods at once"


def by_its_gangs_turn(state: QuotaState, info: PodInfo) -> Verdict | None:
    """None unless all the members that the gang needs have a turn, or have used it."""
    table = state.reservations
    turn = table.by_uid.get(info.pod.uid)
    gang = state.gangs.by_key.get(turn.gang) if turn and turn.kind is Kind.TURN else None
    if not (turn and gang and turn.workload.info is info):
        return None
    if len(gang.started) + len(table.of_gang.get(gang.key, ())) < gang.target or not still_stands(
        state, turn
    ):
        return None
    return Verdict(state.groups[info.group].fits, turn.rank, turn.node, choice=turn.workload)


def for_member(state: QuotaState, info: PodInfo, places: bool, exact: bool = False) -> Verdict | None:
    """For a pod that names a gang and has no turn. None if it is an ordinary pod, since its gang is whole.

    With `places` it is the answer for the whole gang, which may be yes. Without, it only says what the gang waits for.
    """
    pod, gang = info.pod, state.gangs.of(info.pod)
    key = pod.gang.key(pod.namespace) if pod.gang else ""
    unseen = Verdict(Decision(False, Reason.INCOMPLETE_GANG, info.group, detail=_NOT_ALL_SEEN, gang=key))
    if gang is None or gang.waiting.get(pod.uid) is not info:
        return unseen
    if gang.is_whole:
        return None if info.domain == gang.domain else unseen
    workload = state.workload_of_gang(gang)
    if workload is None or workload.group not in state.groups:
        return Verdict(gang.refusal) if gang.refusal else unseen
    if pod.uid not in gang.needed and key in state.reservations.of_gang:
        return Verdict(gang.refused(Reason.INCOMPLETE_GANG, _BEYOND))
    verdict = admit(state, workload, exact=exact, avoid=0 if places else EVERY_NODE)
    if not verdict.decision.fits:
        return Verdict(replace(verdict.decision, gang=key), verdict.rank, choice=verdict.choice)
    if verdict.node is None or not places:
        return Verdict(gang.refused(Reason.GANG_NO_ROOM, _NO_ROOM), verdict.rank, choice=verdict.choice)
    return verdict if pod.uid in gang.needed else Verdict(gang.refused(Reason.INCOMPLETE_GANG, _BEYOND))
