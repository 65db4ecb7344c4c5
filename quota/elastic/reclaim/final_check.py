"""Turns proposed victims into a plan, if they may still go and are still enough."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from quota.elastic.admission.trial import Trial
from quota.elastic.model.charge import add_amounts
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.ties import Mark
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.packing import Places
from quota.elastic.reclaim.claimants import Claimants
from quota.elastic.reclaim.claims import Right
from quota.elastic.reclaim.plan import Cause, Plan, Victim
from quota.elastic.reclaim.projection import grace_of
from quota.elastic.reclaim.selection import Selection, select
from quota.elastic.reclaim.terminating import Place, places, resource_of
from quota.elastic.reclaim.victim_set import Round
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.steps import Steps, finish

_WITHOUT_A_PAUSE = 128
"""Victims and members."""


class FinalCheck:
    """It chooses again among the proposed victims, by the state as it is now. Later plans count on its choice."""

    def __init__(self, round_: Round, claimants: Claimants) -> None:
        self._round, self._claimants = round_, claimants
        self._state, self._projection = round_.state, round_.projection

    def for_workload(
        self, workload: Workload, chosen: Places, proposed: list[PodInfo], preempts: bool = False
    ) -> Steps[Plan | None]:
        """Only a very large plan pauses here. If the state changes meanwhile, its last step checks once more."""
        steps = self._decide(workload, chosen, proposed, preempts)
        return (yield from steps) if len(proposed) + len(chosen) > _WITHOUT_A_PAUSE else finish(steps)

    def for_max(self, group: QuotaInfo, proposed: list[PodInfo]) -> Plan | None:
        lack = self._claimants.above_max(group)
        selection = finish(select(self._round, group, None, "", lack, proposed))
        if not selection.victims:
            return None
        finish(self._count_on(named := self._named(selection, lambda _: Cause.OVER_MAX)))
        uids = tuple(victim.pod.uid for victim in named)
        free_at = self._state.now + max(victim.grace_period for victim in named)
        return Plan(
            group.name, None, "", _resources(lack), named, uids, free_at, 0.0, self._revisions(group, named)
        )

    def _decide(
        self, workload: Workload, chosen: Places, proposed: list[PodInfo], preempts: bool
    ) -> Steps[Plan | None]:
        state, projection, node = self._state, self._projection, next(iter(chosen.values()))
        if not self._claimants.may_start_on(workload, chosen):
            return None
        group, version = state.groups[workload.group], state.version
        lack = self._claimants.lack(group, workload, chosen, now=False)
        selection = yield from select(
            self._round, group, workload.as_one_pod(), node, lack, proposed, preempts
        )
        if selection.unmet() or not (
            self._claimants.may_start_on(workload, chosen) and selection.is_still_there()
        ):
            return None
        if self._rests_on(selection.victims, group, workload):
            return None
        lack_now, needs = self._claimants.lack(group, workload, chosen, now=True), dict[Place, int]()
        for member, its_node in chosen.items():
            add_amounts(needs, places(group, member.as_one_pod(), its_node))
        named = self._named(
            selection, lambda victim: Cause.PREEMPTED if victim.group == group.name else Cause.BORROWED
        )
        revisions, uids = self._revisions(group, named), [victim.pod.uid for victim in named]
        yield from self._count_on(named)
        awaited, leftover_at, free_at = yield from projection.terminating.allot(uids, lack_now, needs)
        yield
        yield from projection.catch_up()
        # The search only subtracts what each victim uses, so the limits themselves are asked with all of them gone.
        if state.version == version:
            is_enough = not self._claimants.quota_lack(group, workload)
        else:
            is_enough = self._claimants.may_start_on(workload, chosen) and not self._claimants.lack(
                group, workload, chosen, now=False
            )
        if not is_enough:
            yield from self._count_on(named, -1)
            return None
        members = {member.uid: its_node for member, its_node in chosen.items()}
        for each, its_node in {workload: node, **chosen}.items():
            projection.expect_claimant(each, its_node, leftover_at)
        resources, free_at = _resources(lack or lack_now), max(free_at, state.now)
        plan = Plan(
            group.name, workload.pod, node, resources, named, awaited, free_at, leftover_at, revisions
        )
        plan.flavors.update({each.uid: each.flavor for each in chosen if each.flavor is not None})
        return (
            replace(plan, gang=workload.key, members=members) if isinstance(workload, GangWorkload) else plan
        )

    def _rests_on(self, victims: list[PodInfo], group: QuotaInfo, workload: Workload) -> bool:
        """Whether the claimant's share would go with the victims' demand.

        A group with no weight has only its min, which is scaled down when its parent asks for less.
        """
        if all(level.weight for account, _ in group.charges(workload.charge) for level in account.path):
            return False
        groups, gone = self._state.groups, UsageDelta()
        with Trial(self._state) as trial:
            for info in victims:
                gone.add(UsageDelta.of(groups[info.group], info.charge))
                trial.add_demand(groups[info.group], info.charge, -1)
            lack = self._claimants.quota_lack(group, workload)
        return any(short > gone.used.get(account, 0) for account, short in lack.items())

    def _count_on(self, victims: Iterable[Victim], sign: int = 1) -> Steps[None]:
        """Later plans of the round take these for gone or, with -1, no longer do."""
        for victim in victims:
            for budget in self._round.budgets(victim.pod):
                self._round.spent[budget] += sign
            self._projection.expect_victim(victim.pod.uid, sign > 0)
        return self._projection.catch_up()

    def _named(self, selection: Selection, cause: Callable[[PodInfo], Cause]) -> tuple[Victim, ...]:
        return tuple(
            Victim(
                info.pod,
                info.group,
                cause(info),
                grace_of(self._state, info.pod),
                selection.right_to(info) is Right.GUARANTEE,
                selection.goes_with_its_gang(info),
                selection.brings_its_gang(info),
            )
            for info in selection.victims
        )

    def _revisions(self, group: QuotaInfo, victims: Iterable[Victim]) -> dict[str, int]:
        groups = {group, *(self._state.groups[victim.group] for victim in victims)}
        return {level.name: level.revision for each in groups for level in each.lineage()}


def _resources(lack: Iterable[Place]) -> tuple[str, ...]:
    return tuple(sorted({each.label if isinstance(each, Mark) else each for each in map(resource_of, lack)}))
