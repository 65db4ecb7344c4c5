"""The scheduler's preemptions that were allowed a moment ago, and whose victims may not be seen to terminate yet."""

from __future__ import annotations

from collections.abc import Sequence, Set

from quota.elastic.sharing.account import Account
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import TIME_TO_DELETE

_Choice = dict[str, UsageDelta]
"""The victims on one node, by UID."""


class _Approval:
    """The scheduler takes one of the choices, so an account loses at most what the worst of them holds."""

    def __init__(self, choices: list[_Choice], until: float) -> None:
        self.choices, self.until = choices, until
        self.choice_of = {uid: number for number, choice in enumerate(choices) for uid in choice}
        self._largest: dict[Account, list[tuple[int, int]]] = {}
        for number, choice in enumerate(choices):
            for account, amount in _use(choice, set()).items():
                self._largest.setdefault(account, []).append((amount, number))
        for amounts in self._largest.values():
            amounts.sort(reverse=True)
        self._most = {account: amounts[0][0] for account, amounts in self._largest.items()}

    def at_risk(self, counted: Set[str]) -> UsageDelta:
        touched = {self.choice_of[uid] for uid in self.choice_of.keys() & counted}
        most = dict(self._most)
        for account in {each for number in touched for each in _use(self.choices[number], set())}:
            most[account] = next((n for n, number in self._largest[account] if number not in touched), 0)
        for number in touched:
            most |= {each: n for each, n in _use(self.choices[number], counted).items() if n > most[each]}
        delta = UsageDelta()
        delta.used = most
        return delta


class Approvals:
    """Say a group is 1 GPU above its min, and two urgent pods come at once. Each alone may preempt one of its pods."""

    def __init__(self, state: QuotaState) -> None:
        self._state, self._version = state, -1
        self._by_preemptor: dict[str, _Approval] = {}

    def note(self, preemptor: str, choices: Sequence[Sequence[str]]) -> None:
        """`choices` are the UIDs of the victims on each node that the scheduler may choose."""
        state, infos = self._state, self._state.pods.infos
        self._by_preemptor.pop(preemptor, None)
        self._forget_old()
        known = [[infos[uid] for uid in uids if uid in infos] for uids in choices]
        uses = [
            {it.pod.uid: UsageDelta.of(state.groups[it.group], it.charge) for it in each} for each in known
        ]
        if uses:
            self._by_preemptor[preemptor], self._version = _Approval(uses, state.now + TIME_TO_DELETE), -1

    def at_risk(self, but_for: str = "", counted: Set[str] = frozenset()) -> UsageDelta:
        """The most that each account may be about to lose, apart from the pods that the caller has `counted`."""
        total = UsageDelta()
        if self._by_preemptor:
            self._forget_old()
            self._follow_deletions()
        for preemptor, approval in self._by_preemptor.items():
            if preemptor != but_for:
                total.add(approval.at_risk(counted))
        return total

    def named(self, but_for: str) -> set[str]:
        """The UIDs of all the pods that may be about to go for other preemptors."""
        self._forget_old()
        return {uid for each, it in self._by_preemptor.items() if each != but_for for uid in it.choice_of}

    def _forget_old(self) -> None:
        self._by_preemptor = {uid: it for uid, it in self._by_preemptor.items() if self._state.now < it.until}

    def _follow_deletions(self) -> None:
        """Once a victim is seen to go, only its node's choice is left."""
        state, pods = self._state, self._state.pods
        for preemptor, approval in self._by_preemptor.items() if self._version != state.version else ():
            gone = {uid for uid in approval.choice_of if uid not in pods.infos or uid in pods.terminating}
            if gone:
                begun = [each for each in approval.choices if not gone.isdisjoint(each)]
                left = [{uid: use for uid, use in each.items() if uid not in gone} for each in begun]
                self._by_preemptor[preemptor] = _Approval(left, approval.until)
        self._version = state.version


def _use(choice: _Choice, but: Set[str]) -> dict[Account, int]:
    total = UsageDelta()
    for uid, use in choice.items():
        if uid not in but:
            total.add(use)
    return total.used
