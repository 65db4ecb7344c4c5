"""Which of the pods that share a ResourceClaim is charged for it."""

from __future__ import annotations

from collections.abc import Iterable

from quota.elastic import QuotaPod
from quota.elastic.engine import order_of


class Sharers:
    """The pods that name one claim.

    One bound pod pays, and others join it for nothing. While none is bound, each waiting pod is charged in full, since
    any of them may be the first to start. The members of a gang start together, so only the first of those is.
    """

    def __init__(self) -> None:
        self.pods: dict[str, QuotaPod] = {}
        self.payer = ""
        """The UID of the bound pod that pays."""
        self.is_open = False
        """Whether a waiting pod may join for nothing. A claim whose pods are all being deleted is on its way out."""
        self._bound: dict[str, QuotaPod] = {}
        self._gangs: dict[str, dict[str, QuotaPod]] = {}
        """The waiting members, by their gang's name."""
        self._first: dict[str, QuotaPod] = {}

    def put(self, uid: str, pod: QuotaPod | None) -> list[str]:
        """Add, replace or, with None, drop a pod. Returns the waiting members whose charge that changes."""
        old, changed = self.pods.get(uid), list[str]()
        for table, belongs in ((self.pods, pod), (self._bound, pod and pod.node_name)):
            if pod and belongs:
                table[uid] = pod
            else:
                table.pop(uid, None)
        for gang in filter(None, {_gang_of(old), _gang_of(pod)}):
            changed += self._put_member(gang, uid, pod if gang == _gang_of(pod) else None)
        return changed

    def choose_payer(self, reserved_for: Iterable[str]) -> bool:
        """It is the bound pod that the claim was first reserved for. Returns whether anything changed."""
        before, bound = (self.payer, self.is_open), self._bound
        self.payer = next((uid for uid in reserved_for if uid in bound), next(iter(bound), ""))
        self.is_open = any(each.terminates_at is None for each in bound.values())
        return before != (self.payer, self.is_open)

    def payer_for(self, pod: QuotaPod) -> str:
        """The UID of the pod that is charged for this one's use of the claim, which may be its own."""
        if pod.node_name or self.is_open:
            return self.payer
        return self._first.get(_gang_of(pod), pod).uid

    def _put_member(self, gang: str, uid: str, pod: QuotaPod | None) -> list[str]:
        members, first = self._gangs.setdefault(gang, {}), self._first.get(gang)
        if pod:
            members[uid] = pod
        else:
            del members[uid]
        if not members:
            del self._gangs[gang], self._first[gang]
            return []
        rivals = members.values() if first is None or first.uid == uid else [first, pod or first]
        now = self._first[gang] = min(rivals, key=order_of)
        return [first.uid, now.uid] if first and first.uid != now.uid else []


def _gang_of(pod: QuotaPod | None) -> str:
    """Of a member that is waiting to be placed."""
    if pod is None or pod.gang is None or pod.node_name:
        return ""
    return pod.gang.name if pod.schedulable and pod.terminates_at is None else ""
