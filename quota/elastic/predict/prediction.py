"""What one prediction has started and removed so far. It is applied to the real state only inside a trial."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict
from quota.elastic.admission.trial import Trial
from quota.elastic.model.charge import Charge
from quota.elastic.model.order import Rank, Tier, order_of, rank
from quota.elastic.model.pod import PodState, QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.predict.batches import Batch, GangOfBatches, Replicas
from quota.elastic.predict.removed_pods import RemovedPods
from quota.elastic.queue.filter import Filter
from quota.elastic.sharing.guarantee import within_min
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.unmet import passes_flavored_max
from quota.resources import ResourceList
from quota.steps import Steps

_Alike = tuple[str, str, ResourceList, bool, tuple[str, ...]]
"""What decides a pod's group and charge."""


def _alike(pod: QuotaPod, flavors: tuple[str, ...] = ()) -> _Alike:
    return pod.quota, pod.namespace, pod.requests, pod.non_preemptible, flavors


class Prediction:
    def __init__(self, state: QuotaState, filter_: Filter) -> None:
        self.state, self.filter = state, filter_
        self.batches: list[Batch] = []
        self.room = state.room.copy()
        """Less what the pods that have started take."""
        self._totals: dict[_Alike, tuple[int, int]] = {}
        """How many pods of all batches are demand, and how many have started."""
        self.gangs: dict[str, GangOfBatches] = {}
        self.unaccepted: dict[str, QuotaPod] = {}
        """By the key of its gang: a member that no node accepts."""
        self.removed_pods = RemovedPods(state, self.room)

    def add(self, pod: QuotaPod, given: Replicas) -> None:
        """Its gang is left off the pod, since no gang is reviewed inside a trial."""
        pod = replace(pod, gang=None)
        info = self.state.record_for(pod)
        batch = Batch(pod, given, given.replaced, info.group, flavors=info.flavors)
        if pod.node_name:
            flavors = self.state.pods.flavor_options.of(pod, PodState.BOUND)
            batch.start(given.count, flavors[0] if flavors else None)
            self.room.take(pod.node_name, info.footprint, given.count)
        else:
            with Trial(self.state) as trial:
                trial.add_pod(info)
                batch.is_demand = info.is_demand
        self.batches.append(batch)
        self.recount(batch)
        if given.pod.gang and given.count and not pod.node_name:
            key = given.pod.gang.key(pod.namespace)
            self.gangs.setdefault(key, GangOfBatches(key, [])).batches.append(batch)

    def form_gangs(self) -> Steps[None]:
        yield from self.state.gang_review.catch_up()
        for gang in self.gangs.values():
            gang.form(self.state.gangs.by_key.get(gang.key))
            self.count_later(gang, gang.times, 0)
            yield

    def remove_replaced(self) -> Steps[bool]:
        """Take off the old pods that rollouts may now do without. Returns whether there were any."""
        leaving: list[str] = []
        for batch in self.batches:
            batch.lacked_room |= batch.fits_quota and batch.started < batch.count
            old, rollout = batch.replaced, batch.given.rollout
            if rollout and (gone := len(old) - rollout.old_kept(len(old), batch.started)):
                batch.is_slowed |= batch.started < batch.count
                batch.replaced = old[gone:]
                leaving += old[:gone]
                self.recount(batch)
            batch.full_nodes = 0
        yield from self.removed_pods.add(leaving)
        return bool(leaving)

    def place(self, batch: Batch, verdict: Verdict | None) -> Rank:
        """Its rank in the queue. Where no order is enforced they go as they were given, and backfill last."""
        tier = verdict.tier if verdict else Tier.CRITICAL
        if self.state.options.queue:
            return rank(tier, order_of(batch.pod))
        return rank(Tier.BACKFILL if tier.backfills else Tier.CRITICAL, (0, 0, batch.pod.uid))

    def is_within_min(self, choice: Workload) -> bool:
        group, charge = self.state.groups[choice.group], choice.charge
        return within_min(group, charge, self.state.options) and not passes_flavored_max(group, charge)

    def recount(self, batch: Batch) -> None:
        """Call it when the batch's numbers have changed."""
        before, batch.counted = batch.counted, batch.counts()
        for counts, sign in ((before, -1), (batch.counted, 1)):
            for flavors, (demand, use) in counts.items():
                total = self._totals.get(key := _alike(batch.pod, flavors), (0, 0))
                self._totals[key] = total[0] + sign * demand, total[1] + sign * use

    def count_later(self, gang: GangOfBatches, demand: int, use: int) -> None:
        """Count so many gangs' later requests as demand, and so many as in use."""
        if gang.later:
            key = _alike(replace(gang.batches[0].pod, requests=gang.later))
            before = self._totals.get(key, (0, 0))
            self._totals[key] = before[0] + demand, before[1] + use

    def apply_to(self, trial: Trial, joining: list[Batch]) -> None:
        """Put the totals on their groups. The next pod of each `joining` batch is added as a real waiting pod."""
        state = self.state
        self.removed_pods.apply_to(trial)
        waiting = Counter(_alike(each.pod, each.flavors) for each in joining if each.is_demand)
        for key, (demand, use) in self._totals.items():
            quota, namespace, requests, non_preemptible, flavors = key
            group = state.groups[state.membership.resolve(quota, namespace)[0]]
            charge = state.flavors.charged(Charge(requests.amounts, non_preemptible), requests, flavors)
            trial.add_demand(group, charge, demand - waiting[key])
            trial.add_use(group, charge, use)
        for each in joining:
            trial.add_pod(state.record_for(each.pod))
