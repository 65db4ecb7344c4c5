"""The scheduler's preemptions that were allowed a moment ago, and whose victims may not be seen to terminate yet."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState

TIME_TO_DELETE = 5.0
"""Seconds in which the scheduler deletes the victims that it has chosen."""


class Approvals:
    """Say a group is 1 GPU above its min, and two urgent pods come at once. Each alone may preempt one of its pods."""

    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self._by_preemptor: dict[str, tuple[float, Sequence[Sequence[str]]]] = {}

    def note(self, preemptor: str, choices: Sequence[Sequence[str]]) -> None:
        """`choices` are the UIDs of the victims on each node that the scheduler may choose."""
        self._by_preemptor.pop(preemptor, None)
        if choices:
            self._by_preemptor[preemptor] = self._state.now + TIME_TO_DELETE, choices

    def at_risk(self, but_for: str = "", counted: Collection[str] = ()) -> UsageDelta:
        """The most that each account may be about to lose, apart from the pods that the caller has `counted`."""
        state, infos, total = self._state, self._state.pods.infos, UsageDelta()
        self._by_preemptor = {uid: it for uid, it in self._by_preemptor.items() if state.now < it[0]}
        for preemptor, (_, choices) in self._by_preemptor.items():
            left = [
                [infos[uid] for uid in uids if uid in infos and uid not in state.pods.terminating]
                for uids in choices
            ]
            begun = [some for some, uids in zip(left, choices, strict=True) if len(some) < len(uids)]
            most = UsageDelta()
            for victims in (begun or left) if preemptor != but_for else ():
                use = UsageDelta()
                for info in victims:
                    if info.pod.uid not in counted:
                        use.add(UsageDelta.of(state.groups[info.group], info.charge))
                most.used |= {account: n for account, n in use.used.items() if n > most.used.get(account, 0)}
            total.add(most)
        return total
