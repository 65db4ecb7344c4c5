"""The alike pods that a prediction starts, and the gangs that they make up."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from quota.elastic.admission.trial import Trial
from quota.elastic.model.charge import add_amounts
from quota.elastic.model.decision import Decision
from quota.elastic.model.gang import disagreement
from quota.elastic.model.order import order_of
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.packing import EVERY_NODE
from quota.elastic.predict.lineup import AlikeMembers, line_up
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState
from quota.objects.rollout import Rollout
from quota.resources import NO_RESOURCES, ResourceList

_MOST_GANGS = 2000
"""The most gangs of one pod set that are predicted, since each is tried separately."""


@dataclass(frozen=True, slots=True)
class Replicas:
    pod: QuotaPod
    """It stands for them all. Its UID must be no real pod's; if it is not `schedulable`, no quota is asked."""
    count: int
    rollout: Rollout | None = None
    replaced: Sequence[str] = ()
    """The UIDs of the pods that the rollout removes as these start, in that order."""
    leaving: Sequence[str] = ()
    """The UIDs of pods that go before any pod starts."""
    awaits_old: bool = False
    """Whether its controller creates a pod only once the one that it replaces has gone, and is not just terminating."""
    per_gang: int = 0
    """Where the pods make several gangs like the one that `pod` names: how many of them each has."""
    joins: bool = False
    """Whether their gang would have members already, under whatever name."""


@dataclass(frozen=True, slots=True)
class Start:
    count: int
    refusal: Decision | None = None
    """What the next pod would be told, if it is quota that stops it and not a lack of room."""
    lacking: tuple[str, ...] = ()
    """The resources that the pool lacks for the next pod, where nodes are not known."""
    is_slowed: bool = False
    """Whether some pod of a rollout would wait until an old one has gone."""
    may_preempt: bool = False
    """Whether kube-scheduler may preempt for some pod, rather than let it wait for room."""
    is_guaranteed: bool = False
    """Whether the next pod has a node that accepts it, and is within its group's min."""
    gang: str = ""
    """The key of the gang that cannot start, if that is what stops the next pod."""
    needs: str = ""
    """What that gang needs and what is free, in words."""
    unchecked: str = ""
    """Why the pods were taken one by one, although they would be in a gang."""
    unaccepted: QuotaPod | None = None
    """A member of that gang which no node accepts."""
    by_flavor: Mapping[str, int] = field(default_factory=dict)
    """How many would start on each flavor. The empty name is that of no flavor."""
    flavor_stops: str = ""
    """Where the next pod or gang accepts several flavors: what stops it on each, in words."""


@dataclass(eq=False, slots=True)
class Batch:
    """How far the prediction has come with one `Replicas`."""

    pod: QuotaPod
    given: Replicas
    replaced: Sequence[str]
    """The UIDs of the old pods that its rollout has yet to remove."""
    group: str
    is_demand: bool = False
    started: int = 0
    stop: Start = field(default_factory=lambda: Start(0))
    full_nodes: NodeSet = 0
    is_slowed: bool = False
    fits_quota: bool = False
    """Whether the last pod that was tried would, with nothing reserved."""
    lacked_room: bool = False
    is_guaranteed: bool = False
    flavors: tuple[str, ...] = ()
    """Those that its pods may run on."""
    kept_to: tuple[str, ...] = ()
    """The flavors of the alike members of its gang that have started."""
    by_flavor: Counter[str] = field(default_factory=Counter)
    """How many have started on each."""
    counted: Mapping[tuple[str, ...], tuple[int, int]] = field(default_factory=dict)
    """Its `counts`, as they were last added to the prediction's totals."""
    gang: GangOfBatches | None = None
    """Until its minimum has started. The rest are then ordinary pods, among the nodes of its domain."""
    among: NodeSet = EVERY_NODE
    unchecked: str = ""

    @property
    def count(self) -> int:
        """The pods that would have been created by now."""
        most, rollout = self.given.count, self.given.rollout
        return min(most, rollout.most_new(len(self.replaced))) if rollout else most

    def start(self, count: int, flavor: str | None) -> None:
        self.started += count
        if count and flavor is not None:
            self.by_flavor[flavor] += count

    def counts(self) -> dict[tuple[str, ...], tuple[int, int]]:
        """By the flavors that its pods have or may have: how many are demand, and how many have started."""
        counts: dict[tuple[str, ...], tuple[int, int]] = {
            (name,): (n, n) for name, n in self.by_flavor.items()
        }
        demand, use = counts.get(self.flavors, (0, 0))
        others = self.started - self.by_flavor.total()
        waiting = self.count - self.started if self.is_demand else 0
        return counts | {self.flavors: (demand + others + waiting, use + others)}


@dataclass(eq=False, slots=True)
class GangOfBatches:
    key: str
    batches: list[Batch]
    needed: list[int] = field(default_factory=list)
    """How many of each batch its minimum takes."""
    times: int = 1
    """How many such gangs have yet to start."""
    later: ResourceList = NO_RESOURCES
    is_stopped: bool = False
    refused: GangWorkload | None = None

    def stop(self, refusal: Decision | None, flavor_stops: str = "") -> None:
        self.is_stopped = True
        for batch in self.batches:
            batch.stop = Start(0, refusal, gang=self.key, flavor_stops=flavor_stops)

    def form(self, real: GangInfo | None) -> None:
        """Work out its minimum, or why it cannot start or be predicted. `real` is the gang that has its key now."""
        self.batches.sort(key=lambda each: order_of(each.pod))
        given = [each.given for each in self.batches]
        candidates = [
            AlikeMembers(said, each.group, min(each.count, each.given.per_gang or each.count))
            for each in self.batches
            if (said := each.given.pod.gang)
        ]
        stated = {each.gang for each in candidates}
        unchecked = ""
        if any(each.rollout or each.replaced for each in given):
            unchecked = f"the rollout of gang {self.key} is not predicted"
        elif real and real.is_whole and not disagreement({*real.stated, *stated}):
            if not any(each.topology or each.later_requests for each in (*real.stated, *stated)):
                for batch, each in zip(self.batches, candidates, strict=True):
                    kind = each.gang.role, batch.pod.requests
                    batch.kept_to = tuple(it for it in batch.flavors if (kind, it) in real.started_flavors)
                return
            unchecked = f"its pods would join gang {self.key}, which has a topology key or later requests"
        elif real or any(each.joins for each in given):
            unchecked = f"its pods would join gang {self.key}, which has members already"
        elif isinstance(needed := line_up(self.key, candidates), Decision):
            self.stop(needed)
        else:
            self.needed = needed
            self.times = max(1, min(each.count // (each.per_gang or each.count) for each in given))
            self.later = next(filter(None, (each.gang.later_requests for each in candidates)), NO_RESOURCES)
            if self.times > _MOST_GANGS:
                unchecked = f"it makes more than {_MOST_GANGS} gangs"
            elif self.times > 1 and sum(needed) < sum(each.pods for each in candidates):
                unchecked = "it makes several gangs that have pods beyond their minimum"
        for batch in self.batches:
            batch.gang, batch.unchecked = None if unchecked else self, unchecked

    def workload(self, state: QuotaState, trial: Trial) -> GangWorkload:
        """One pod of each batch is added, as if gated, so that its pod affinity is followed."""
        members = []
        for batch, count in zip(self.batches, self.needed, strict=True):
            trial.add_pod(info := state.record_for(replace(batch.pod, schedulable=False)))
            trial.add_demand(state.groups[info.group], info.charge, count * (not batch.is_demand))
            member = Workload.of(info)
            members += [replace(member) for _ in range(count)]
        if self.later:
            amounts = dict(members[0].charge.amounts)
            add_amounts(amounts, self.later.amounts)
            charge = replace(members[0].charge, amounts=amounts)
            members[0] = replace(members[0], charge=charge, shape=members[0].shape._replace(by_gang=True))
        topology = max(said.topology for each in self.batches if (said := each.given.pod.gang))
        return GangWorkload.of_members(self.key, members, (), (topology, None), -math.inf, 0.0)
