"""A second opinion on the victims that kube-scheduler picks by priority, knowing nothing of quota."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from quota.elastic.admission.admit import admit, check_alone
from quota.elastic.admission.trial import Trial
from quota.elastic.model.decision import Reason
from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY, PodInfo, QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.queue.filter import Filter
from quota.elastic.reclaim.claims import Claim
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.min_runtime import safe_until
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.victim_order import harm_of, victim_order, with_owned
from quota.elastic.reclaim.victim_rights import freed_for
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.flavor_choices import as_on_node
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind
from quota.steps import finish


class Veto(enum.Enum):
    GUARANTEED = "guaranteed"
    """A victim is another group's guaranteed use."""
    NON_PREEMPTIBLE = "non_preemptible"
    IN_VAIN = "in_vain"
    """Quota would refuse the pod anyway, or reclaim has made room for it already."""
    KEPT = "kept"
    """The room on the node is kept for another pod."""
    GANG = "gang"
    """The victims are a part of a gang's minimum; or the preemptor is, and could not start without the rest."""
    MIN_RUNTIME = "min_runtime"
    """A victim of another group has yet to run for its `min_runtime`, and the pod has no guarantee claim on it."""


@dataclass(frozen=True, slots=True)
class PreemptionReview:
    group: str
    accepted: dict[str, list[QuotaPod]] = field(default_factory=dict)
    """By node, in the order given: the victims that are not being deleted yet."""
    vetoed: dict[str, Veto] = field(default_factory=dict)
    mildest: str = ""
    """The accepted node that breaks the fewest disruption budgets, and then does the least harm."""
    is_critical: bool = False
    """The pod is system-critical, so it may take any victims whose going lets it start."""

    def choices(self, needs_care: Callable[[QuotaPod], bool]) -> dict[str, list[QuotaPod]]:
        """The scheduler does not tell which node it takes. Where a victim has to be prepared, it is left only one."""
        plain = {node: pods for node, pods in self.accepted.items() if not any(map(needs_care, pods))}
        if not self.accepted or self.mildest in plain:
            return plain
        return {self.mildest: self.accepted[self.mildest]}


def review_preemption(
    reclaimer: Reclaimer,
    filter_: Filter,
    pod: QuotaPod,
    victims_by_node: Mapping[str, Iterable[str]],
    budgets: DisruptionBudgets,
) -> PreemptionReview:
    """A node is accepted if its victims may go, and their going would let the pod pass quota."""
    state, infos = reclaimer.state, reclaimer.state.pods.infos
    preemptor = infos.get(pod.uid) or state.record_for(pod)
    is_critical = pod.priority >= SYSTEM_CRITICAL_PRIORITY
    if is_critical:
        filter_.catch_up(preemptor.group)
    kept, projection = filter_.kept_nodes(preemptor, passed=False), reclaimer.projection()
    finish(projection.catch_up())
    is_for_a_gang = preemptor.pod.gang and not ((gang := state.gangs.of(preemptor.pod)) and gang.is_whole)
    accepted, vetoed = dict[str, list[PodInfo]](), dict[str, Veto]()
    for node, uids in victims_by_node.items():
        victims = [info for uid in dict.fromkeys(uids) if (info := infos.get(uid)) and info.is_assigned]
        veto, there = None, as_on_node(state, Workload.of(preemptor), node).as_one_pod()
        if state.nodes.only(node) & kept:
            veto = Veto.KEPT
        elif is_for_a_gang:
            veto = Veto.GANG
        elif is_critical:
            veto = None if _could_start(state, there, node, victims) else Veto.IN_VAIN
        else:
            doubtful = reclaimer.approvals.at_risk(pod.uid, {info.pod.uid for info in victims})
            veto = _Judge(reclaimer, projection, there, doubtful).veto(node, victims)
        if veto:
            vetoed[node] = veto
        else:
            accepted[node] = [info for info in victims if info.pod.terminates_at is None]

    def cost(node: str) -> tuple[object, ...]:
        drawn = Counter(pair for info in accepted[node] for pair in budgets(info.pod).items())
        return sum(max(0, count - most) for (_, most), count in drawn.items()), harm_of(state, accepted[node])

    pods = {node: [info.pod for info in victims] for node, victims in accepted.items()}
    return PreemptionReview(preemptor.group, pods, vetoed, min(accepted, key=cost, default=""), is_critical)


class _Judge:
    """Of one node's victims."""

    def __init__(
        self, reclaimer: Reclaimer, projection: ProjectedUsage, preemptor: PodInfo, gone: UsageDelta
    ) -> None:
        self._state, self._projection, self._preemptor = reclaimer.state, projection, preemptor
        self._approvals, self._gone = reclaimer.approvals, UsageDelta()
        for each in (gone, projection.out_of_work):
            self._gone.add(each)
        group, charge = self._state.groups[preemptor.group], preemptor.charge
        change = projection.change_for(group, charge)
        if (own := self._state.reservations.by_uid.get(preemptor.pod.uid)) and projection.is_arriving(
            own.workload.uid
        ):
            change.add(own.needs, -1)
        self._claim = Claim(self._state, group, charge, change)

    def veto(self, node: str, victims: list[PodInfo]) -> Veto | None:
        state, preemptor = self._state, self._preemptor
        lacking = state.room.lack(node, preemptor.footprint) or preemptor.charge.amounts
        ending, own = with_owned(state, victims), state.reservations.by_uid.get(preemptor.pod.uid)
        if self._breaks_a_gang(ending):
            return Veto.GANG
        ending = sorted(ending, key=partial(victim_order, state), reverse=True)
        # A pod that is charged nothing may go only if its group is still above its min without the others.
        for victim in sorted(ending, key=lambda it: not any(state.groups[it.group].charges(it.charge))):
            if victim.pod.terminates_at is not None or victim.pod.uid in self._projection.leaving:
                continue
            if own and own.kind is Kind.RECLAIM:
                return Veto.IN_VAIN
            if victim.pod.non_preemptible:
                return Veto.NON_PREEMPTIBLE
            if not self._may_take(victim, set(lacking)):
                return Veto.GUARANTEED
            is_young = victim.group != preemptor.group and safe_until(state, [victim]) is not None
            if is_young and not self._has_claim(victim, set(lacking), by_share=False):
                return Veto.MIN_RUNTIME
            self._gone.add(UsageDelta.of(state.groups[victim.group], victim.charge))
        return None if self._would_pass(victims) else Veto.IN_VAIN

    def _breaks_a_gang(self, victims: list[PodInfo]) -> bool:
        """The scheduler may take a gang's surplus, or all of a gang that is on the one node."""
        state, uids = self._state, {info.pod.uid for info in victims}
        for gang in {each for info in victims if (each := state.gangs.of(info.pod))}:
            at_risk = (uids | self._approvals.named(self._preemptor.pod.uid)) & gang.started.keys()
            is_all = gang.started.keys() <= uids and gang.key not in state.reservations.of_gang
            if not (
                is_all
                or uids.isdisjoint(gang.started)
                or gang.can_spare(gang.started[uid] for uid in at_risk)
            ):
                return True
        return False

    def _may_take(self, victim: PodInfo, lacking: set[str]) -> bool:
        """Where reclaim could take the pod; and, by priority alone, where its group keeps all of its effective min."""
        group, claim = self._state.groups[victim.group], self._claim
        if victim.group == self._preemptor.group:
            return True
        if self._state.doubts.about(group) or victim.membership_refusal in (
            Reason.GROUP_REMOVED,
            Reason.UNKNOWN_NAMESPACE,
        ):
            return False
        if not group.shares:
            return True
        if self._has_claim(victim, lacking, by_share=True):
            return True
        use = UsageDelta.of(group, victim.charge).used

        def without_it(account: Account) -> int:
            return self._used(account) - use.get(account, 0)

        if counted := [account for account, _ in group.charges(victim.charge)]:
            return all(claim.has_its_min(account, without_it) for account in counted)
        plain = (account for account in group.accounts.values() if account.path and not account.plain)
        return any(claim.is_above_min(account, self._used) for account in plain)

    def _has_claim(self, victim: PodInfo, lacking: set[str], by_share: bool) -> bool:
        freed = freed_for(self._preemptor, lacking & {*victim.footprint, *victim.ties.gives})
        return bool(
            self._claim.right_to(victim, lacking | freed, freed, self._used, lambda _: False, by_share)
        )

    def _used(self, account: Account) -> int:
        return self._projection.used(account) - self._gone.used.get(account, 0)

    def _would_pass(self, victims: list[PodInfo]) -> bool:
        with Trial(self._state) as trial:
            _swap(self._state, trial, self._preemptor, victims)
            return _passes(self._state, self._preemptor)


def _could_start(state: QuotaState, critical: PodInfo, node: str, victims: list[PodInfo]) -> bool:
    """Whether the filter would pass it in any way. If not, it would preempt the victims' replacements for ever."""
    with Trial(state) as trial:
        _swap(state, trial, critical, victims)
        for victim in victims:
            if victim.is_demand and victim.pod.owner is None:
                trial.add_demand(state.groups[victim.group], victim.charge, -1)
        # Only the queue keeps a preemptor's room. Without it, a replacement that fits its quota goes before backfill.
        is_overtaken = not state.options.queue and any(
            each.is_demand and each.pod.owner and check_alone(state, each).fits for each in victims
        )
        return _passes(state, critical, backfill_on="" if is_overtaken else node)


def _swap(state: QuotaState, trial: Trial, preemptor: PodInfo, victims: list[PodInfo]) -> None:
    """The victims' use ends. Their demand stays, since their controllers will replace them."""
    for victim in victims:
        trial.add_use(state.groups[victim.group], victim.charge, -1)
    if not preemptor.membership_refusal:
        trial.count_as_demand(preemptor)


def _passes(state: QuotaState, preemptor: PodInfo, backfill_on: str = "") -> bool:
    if preemptor.is_assigned or preemptor.membership_refusal:
        return preemptor.is_assigned
    return admit(state, Workload.of(preemptor), backfill=bool(backfill_on), cleared=backfill_on).decision.fits
