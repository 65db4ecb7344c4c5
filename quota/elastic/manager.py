"""The calls that a scheduler and an administrator make."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict
from quota.elastic.admission.trial import Trial
from quota.elastic.model.arguments import (
    require_one_gang,
    require_valid_amounts,
    require_valid_options,
    require_valid_pod,
)
from quota.elastic.model.decision import Decision
from quota.elastic.model.errors import InUseError, InvalidError, NotFoundError
from quota.elastic.model.flavor import Flavor
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod, charge_of, same_charge
from quota.elastic.model.spec import ROOT, QuotaSpec
from quota.elastic.model.workload import GangWorkload
from quota.elastic.queue.filter import Filter
from quota.elastic.queue.queue import Queue
from quota.elastic.sharing.limits import over_max
from quota.elastic.specs.change import Change
from quota.elastic.specs.flavors import no_such_flavor, require_valid_flavors, unknown_flavor
from quota.elastic.specs.review import review
from quota.elastic.specs.violations import Rule
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.summary import QuotaInfoSummary, summarise
from quota.resources import ResourceList
from quota.steps import finish

_PENDING, _HELD, _BOUND = PodState.PENDING, PodState.HELD, PodState.BOUND
_MOST_LAPSED = 20_000
_LATEST_BINDING = 3600.0
"""In a cluster: seconds after a pod's hold has expired. kube-scheduler gives up on a binding after ten minutes."""


class GroupQuotaManager:
    """A tree of quota groups and their pods. It is not thread-safe; a call that raises changes nothing."""

    def __init__(self, options: Options | None = None) -> None:
        self._state = state = QuotaState(options or Options())
        require_valid_options(state.options)
        self._pods, self._reservations = state.pods, state.reservations
        self._queue = self._make_queue()
        self._filter = Filter(state, self._queue)
        self._lapsed = OrderedDict[str, tuple[QuotaPod, float]]()
        """The latest pods that were forgotten when their hold expired, and when, in case they bind after all."""

    def set_capacity(self, total: ResourceList) -> None:
        require_valid_amounts("capacity", total)
        for resource in total if self._state.flavors.by_name else ():
            if problem := unknown_flavor(resource, self._state.flavors):
                raise InvalidError(f"capacity: {resource}: {problem}")
        self._state.set_capacity(total)

    def set_flavors(self, flavors: Iterable[Flavor]) -> None:
        """Replace them all. One that a group names cannot be left out."""
        flavors = list(flavors)
        require_valid_flavors(self._state, flavors)
        self._state.set_flavors(flavors)

    def list_flavors(self) -> list[Flavor]:
        """In the order in which they are tried."""
        return list(self._state.flavors.by_name.values())

    def apply_quota(self, spec: QuotaSpec) -> None:
        """Add a group, or replace its whole spec. Its pods and children stay with it."""
        self.apply_quotas([spec])

    def apply_quotas(self, specs: Iterable[QuotaSpec]) -> None:
        """Apply all or none. Only the result has to be valid, so the order does not matter."""
        change = Change(tuple(specs))
        for violation in finish(review(self._state, change)):
            if violation.is_new:
                raise violation.error()
        for spec in change.specs:
            self._state.put_quota(spec)

    def delete_quota(self, name: str) -> None:
        """Delete a group with no children. Its pods go wherever they would have gone without it."""
        for violation in finish(review(self._state, Change(deleted=frozenset([name])))):
            if violation.rule is Rule.EXISTS:
                raise NotFoundError(f"there is no group {name!r}")
            if violation.rule is Rule.NOT_IN_USE:
                raise InUseError(f"group {name} {violation.subject}")
        self._state.remove_quota(name)

    def apply_namespace(self, name: str, labels: Mapping[str, str]) -> None:
        """Set all of a namespace's labels, for `namespace_selector`. Its pods move to the group that it now has."""
        if not name:
            raise InvalidError("a namespace needs a name")
        if not all(isinstance(text, str) for label in labels.items() for text in label):
            raise TypeError("a label's key and value must be text")
        self._state.put_namespace(name, labels)

    def delete_namespace(self, name: str) -> None:
        """Forget a namespace's labels, if they are known. No selector matches it then. Its pods stay."""
        self._state.put_namespace(name, None)

    def quota_names(self) -> list[str]:
        """Every group, the built-in ones too, sorted."""
        return sorted([ROOT, *self._state.groups])

    def get_quota(self, name: str, *, include_pods: bool = False) -> QuotaInfoSummary:
        state = self._state
        if state.gangs.stale and not state.options.in_cluster:
            finish(state.gang_review.catch_up())
        group = state.tree.roots[""] if name in (ROOT, "root") else state.groups.get(name)
        if group is None:
            raise NotFoundError(f"there is no group {name!r}")
        warning, used_hours = state.warnings.get(name, ""), state.over_time.spending.used_hours(group)
        return summarise(group, state.options, include_pods, warning, state.flavors, used_hours)

    def apply_pod(self, pod: QuotaPod) -> None:
        """Add or update a pod. One with a node counts as used, even past its limit, and stays bound."""
        require_valid_pod(pod)
        info = self._pods.infos.get(pod.uid)
        if pod.flavor and not (info and info.pod.flavor == pod.flavor):
            self._require_flavor(pod)
        if info is None:
            self._pods.add(PodInfo(pod, _BOUND if pod.node_name else _PENDING, pod, charge_of(pod)))
            return
        if info.state is _BOUND and not pod.node_name:
            pod = replace(pod, node_name=info.pod.node_name)
        info.applied = pod
        self._pods.update(info, pod, _BOUND if pod.node_name else info.state)

    def delete_pod(self, uid: str) -> None:
        """Forget a pod, if it is known."""
        if self._lapsed:
            self._lapsed.pop(uid, None)
        if info := self._pods.infos.get(uid):
            self._pods.remove(info)

    def pre_filter(self, pod: QuotaPod) -> Decision:
        """Whether the pod fits now, judged as if it had been added. It changes nothing."""
        return self._with_flavor(self._judge(pod, self._pods.infos.get(pod.uid)), pod)

    def reserve(self, pod: QuotaPod, now: float | None = None) -> Decision:
        """Check and hold in one step. Asking again renews the hold; without `now` it never expires."""
        return self._reserve(pod, now, ())

    def _reserve(self, pod: QuotaPod, now: float | None, offered: Collection[str]) -> Decision:
        state, info = self._state, self._pods.infos.get(pod.uid)
        if now is not None:
            state.now = now
        if info and self._queue and state.options.queue:
            self._queue.turns.reach_filter(info)
        verdict = self._judge(pod, info)
        if not verdict.decision.fits or (info and info.state is _BOUND):
            return self._with_flavor(verdict, pod)
        if verdict.choice and offered:
            verdict = self._filter.on_offered_flavor(verdict.choice.info, verdict, offered)
        flavor = self._flavor_in(verdict, pod) if state.flavors.by_name else None
        if info and info.pod.gang and not state.options.queue and info.state is _PENDING:
            self._hold_minimum(info, verdict, now)
        if info is None:
            info = PodInfo(replace(pod, node_name="") if pod.node_name else pod, _HELD, None, charge_of(pod))
            if flavor is not None:
                info.flavors = (flavor,)
            self._pods.add(info)
        else:
            self._pods.update(info, _recharged(info.pod, pod), _HELD, flavor)
        if self._queue:
            self._filter.note_hold(info, verdict)
        self._reservations.start_hold(info.pod if info.pod.has_claims else pod, now)
        return replace(verdict.decision, flavor=flavor) if flavor else verdict.decision

    def reserve_gang(self, pods: Sequence[QuotaPod], now: float | None = None) -> Decision:
        """Check and hold the pods of one gang in one step: all of them, or none.

        With the members that have started already, they must be exactly its minimum. Those beyond it use `reserve`.
        """
        state, infos = self._state, self._pods.infos
        require_one_gang(pods := [replace(each, node_name="") for each in pods])
        for pod in pods:
            self._require_flavor(pod)
        if now is not None:
            state.now = now
        self._filter.catch_up(state.membership.of(pods[0])[0])
        added = [PodInfo(each, _PENDING, None, charge_of(each)) for each in pods if each.uid not in infos]
        for info in added:
            self._pods.add(info)
        try:
            verdict = self._filter.decide_gang(members := [infos[each.uid] for each in pods])
            if verdict.decision.fits:
                self._hold_minimum(members[0], verdict, now)
                for info in members:
                    if info.state is _HELD:
                        self._reservations.start_hold(info.pod, now)
        finally:
            for info in added:
                if info.state is _PENDING:
                    self._pods.remove(info)
        return verdict.decision

    def unreserve(self, uid: str) -> None:
        """End a hold, if there is one. A bound pod is never freed."""
        info = self._pods.infos.get(uid)
        if info is not None and info.state is _HELD:
            if info.applied is None:
                self._pods.remove(info)
            else:
                self._pods.update(info, info.applied, _PENDING)

    def post_bind(self, uid: str, node_name: str) -> None:
        """Confirm that a pod is on a node. It counts from now on, even if its hold had expired."""
        if not node_name:
            raise InvalidError("a bound pod needs a node name")
        if info := self._pods.infos.get(uid):
            if info.state is not _BOUND:
                self._state.bind(info, node_name)
        elif lapsed := self._lapsed.pop(uid, None):
            flavor = lapsed[0].flavor if lapsed[0].flavor in self._state.flavors.by_name else ""
            self.apply_pod(replace(lapsed[0], node_name=node_name, flavor=flavor))
        else:
            raise NotFoundError(f"there is no pod with UID {uid!r}")

    def expire_holds(self, now: float) -> list[QuotaPod]:
        """End the holds whose time is up, and return their pods. It also moves usage and the queue on."""
        self._state.now = now
        if self._state.over_time.is_counting or self._state.over_time.has_rules:
            finish(self._state.over_time.advance(now))
        expired = self._end_holds(now)
        if self._queue and self._state.options.queue:
            finish(self._queue.run())
            finish(self._queue.advance())
        return expired

    def _judge(self, pod: QuotaPod, known: PodInfo | None) -> Verdict:
        if pod.flavor and not (known and known.state is _BOUND):
            self._require_flavor(pod)
        if known is None:
            require_valid_pod(pod)
            return self._filter.decide(self._state.record_for(pod))
        is_same = pod is known.pod or same_charge(pod, known.pod)
        if known.state is _PENDING and is_same:
            return self._filter.decide(known)
        group = self._state.groups[known.group]
        # A hold follows its pod's labels and outlives a lowered max, but is no way past a max.
        if known.state is _BOUND or (
            is_same and not known.membership_refusal and not over_max(group, known.charge, is_used=True)
        ):
            return Verdict(group.fits)
        require_valid_pod(pod)
        self._filter.catch_up(known.group)
        pod = replace(pod, gang=pod.gang or known.pod.gang)
        with Trial(self._state) as trial:
            trial.remove_pod(known)
            return self._filter.decide(self._state.record_for(pod))

    def _require_flavor(self, pod: QuotaPod) -> None:
        if pod.flavor and pod.flavor not in (known := self._state.flavors.by_name):
            raise InvalidError(f"a pod's flavor: {no_such_flavor(pod.flavor, known)}")

    def _flavor_in(self, verdict: Verdict, pod: QuotaPod) -> str | None:
        choice = verdict.choice
        if isinstance(choice, GangWorkload):
            choice = next((each for each in choice.members if each.uid == pod.uid), None)
        if choice:
            return choice.flavor
        known = self._pods.infos.get(pod.uid)
        is_known = known and (known.state is _BOUND or same_charge(pod, known.pod))
        flavors = known.flavors if known and is_known else self._pods.flavor_options.of(pod, _PENDING)
        return flavors[0] if len(flavors) == 1 else None

    def _with_flavor(self, verdict: Verdict, pod: QuotaPod) -> Decision:
        decision = verdict.decision
        flavor = self._state.flavors.by_name and decision.fits and self._flavor_in(verdict, pod)
        return replace(decision, flavor=flavor) if flavor else decision

    def _hold_minimum(self, member: PodInfo, verdict: Verdict, now: float | None) -> None:
        gang = self._state.gangs.unless_whole(member.pod)
        workload = verdict.choice if isinstance(verdict.choice, GangWorkload) else gang and gang.workload
        for each in workload.members if gang and workload else ():
            if each.info.state is _PENDING:
                self._filter.note_member(each, verdict)
                turn = self._reservations.by_uid.get(each.uid)
                self._pods.update(each.info, each.info.pod, _HELD, (turn.workload if turn else each).flavor)
                self._reservations.start_hold(each.pod, now)

    def _make_queue(self) -> Queue | None:
        """Keeping the waiting pods in order takes time, which a caller with no use for it is spared."""
        return Queue(self._state) if self._state.options.queue or self._state.options.backfill else None

    def _end_holds(self, now: float) -> list[QuotaPod]:
        expired = [self._pods.infos[uid] for uid in self._reservations.holds.due(now)]
        for info in expired:
            self.unreserve(info.pod.uid)
            if info.applied is None:
                self._lapsed.pop(info.pod.uid, None)
                self._lapsed[info.pod.uid] = replace(info.pod, flavor=next(iter(info.flavors), "")), now
            elif self._queue and self._state.options.queue:
                self._queue.turns.hold_expired(info)
        lapsed, oldest = self._lapsed, now - _LATEST_BINDING if self._state.options.in_cluster else -math.inf
        while lapsed and (len(lapsed) > _MOST_LAPSED or next(iter(lapsed.values()))[1] < oldest):
            lapsed.popitem(last=False)
        return [info.pod for info in expired]


def _recharged(known: QuotaPod, asked: QuotaPod) -> QuotaPod:
    if asked is known or same_charge(known, asked):
        return known
    return replace(
        known,
        namespace=asked.namespace,
        quota=asked.quota,
        requests=asked.requests,
        non_preemptible=asked.non_preemptible,
        flavor=asked.flavor,
    )
