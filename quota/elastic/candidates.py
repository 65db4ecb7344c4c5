"""The running pods that could be victims, least important first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from quota.elastic.account import Account
from quota.elastic.books import Books
from quota.elastic.outlook import Outlook
from quota.elastic.pod import PodInfo, PodState, least_important_first
from quota.elastic.quota_info import QuotaInfo
from quota.elastic.steps import Steps


class Ranked:
    """Some pods in order, and the same by node, with the node of the least important pod first."""

    def __init__(self) -> None:
        self.pods: list[PodInfo] = []
        self.by_node: dict[str, list[PodInfo]] = {}


class Candidates:
    """Indexes for one round of planning, each built when it is first needed. An entry may be out of date."""

    def __init__(self, books: Books, outlook: Outlook) -> None:
        self._books, self._outlook = books, outlook
        self._of_group: dict[str, Ranked] = {}
        self._borrowing: list[QuotaInfo] | None = None
        self._borrowers: dict[QuotaInfo, Ranked] = {}
        self._safe: dict[str, set[tuple[str, Account]]] = {}

    def of_group(self, group: QuotaInfo) -> Steps[Ranked]:
        if group.name not in self._of_group:
            self._of_group[group.name] = yield from _rank([group])
        return self._of_group[group.name]

    def borrowers(self, above: QuotaInfo) -> Steps[Ranked]:
        """The pods of the groups that are over their runtime, at or below a group or a root."""
        if self._borrowing is None:
            self._borrowing = []
            for group in list(self._books.tree):
                yield
                if group.pods and any(
                    account.path and self._outlook.used(account) > account.runtime()
                    for account in group.accounts.values()
                ):
                    self._borrowing.append(group)
        if above not in self._borrowers:
            below = [group for group in self._borrowing if above is group.root or above in group.lineage()]
            self._borrowers[above] = yield from _rank(below)
        return self._borrowers[above]

    def is_safe(self, info: PodInfo, account: Account) -> bool:
        """Whether the pod's use of a resource is non-preemptible and within min.

        The oldest pods fill min first, so that relabelling cannot make borrowed use permanent.
        """
        if not info.pod.non_preemptible:
            return False
        if info.group not in self._safe:
            group, safe, total = self._books.groups[info.group], set(), Counter[Account]()
            pods = [each.pod for each in group.pods.values() if each.is_assigned and each.pod.non_preemptible]
            for pod in sorted(pods, key=lambda pod: (pod.created, pod.uid)):
                for charged, amount in () if pod.uid in self._outlook.leaving else group.charges(pod):
                    if total[charged] + amount <= charged.min:
                        total[charged] += amount
                        safe.add((pod.uid, charged))
            self._safe[info.group] = safe
        return (info.pod.uid, account) in self._safe[info.group]


def _rank(groups: Iterable[QuotaInfo]) -> Steps[Ranked]:
    running = []
    for group in groups:
        yield
        running += [
            info for info in group.pods.values() if info.state is PodState.BOUND and info.pod.evictable
        ]
    ranked = Ranked()
    for count, info in enumerate((yield from least_important_first(running))):
        ranked.pods.append(info)
        ranked.by_node.setdefault(info.pod.node_name, []).append(info)
        if not count % 256:
            yield
    return ranked
