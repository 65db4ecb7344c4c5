"""The calls that a scheduler and an administrator make."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Iterable

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict
from quota.elastic.admission.trial import Trial
from quota.elastic.model.decision import Decision
from quota.elastic.model.errors import InUseError, InvalidError, NotFoundError
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod, charge_of, same_charge
from quota.elastic.model.spec import ROOT, QuotaSpec
from quota.elastic.queue.filter import Filter
from quota.elastic.queue.queue import Queue
from quota.elastic.sharing.limits import over_max
from quota.elastic.specs.change import Change
from quota.elastic.specs.review import Rule, review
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
        _require_valid("the default group's max", state.options.default_max)
        if not state.options.reserve_after >= 0:
            raise InvalidError(
                f"reserve_after cannot be {state.options.reserve_after}: it is a number of seconds"
            )
        if not state.options.max_grace >= 1:
            raise InvalidError(
                f"max_grace cannot be {state.options.max_grace:g}: it is at least 1 second, "
                "since a pod with no grace period is removed while it may still run"
            )
        self._pods, self._reservations = state.pods, state.reservations
        self._queue = self._make_queue()
        self._filter = Filter(state, self._queue)
        self._lapsed = OrderedDict[str, tuple[QuotaPod, float]]()
        """The latest pods that were forgotten when their hold expired, and when, in case they bind after all."""

    def set_capacity(self, total: ResourceList) -> None:
        _require_valid("capacity", total)
        self._state.set_capacity(total)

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

    def quota_names(self) -> list[str]:
        """Every group, the built-in ones too, sorted."""
        return sorted([ROOT, *self._state.groups])

    def get_quota(self, name: str, *, include_pods: bool = False) -> QuotaInfoSummary:
        state = self._state
        group = state.tree.roots[""] if name in (ROOT, "root") else state.groups.get(name)
        if group is None:
            raise NotFoundError(f"there is no group {name!r}")
        return summarise(group, state.options, include_pods, state.warnings.get(name, ""))

    def apply_pod(self, pod: QuotaPod) -> None:
        """Add or update a pod. One with a node counts as used, even past its limit, and stays bound."""
        _require_valid_pod(pod)
        info = self._pods.infos.get(pod.uid)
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
        return self._judge(pod, self._pods.infos.get(pod.uid)).decision

    def reserve(self, pod: QuotaPod, now: float | None = None) -> Decision:
        """Check and hold in one step. Asking again renews the hold; without `now` it never expires."""
        state, info = self._state, self._pods.infos.get(pod.uid)
        if now is not None:
            state.now = now
        if info and self._queue and state.options.queue:
            self._queue.turns.reach_filter(info)
        verdict = self._judge(pod, info)
        if not verdict.decision.fits or (info and info.state is _BOUND):
            return verdict.decision
        if info is None:
            info = PodInfo(replace(pod, node_name="") if pod.node_name else pod, _HELD, None, charge_of(pod))
            self._pods.add(info)
        else:
            self._pods.update(info, _recharged(info.pod, pod), _HELD)
        if self._queue:
            self._filter.note_hold(info, verdict)
        self._reservations.start_hold(info.pod if info.pod.has_claims else pod, now)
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
            self.apply_pod(replace(lapsed[0], node_name=node_name))
        else:
            raise NotFoundError(f"there is no pod with UID {uid!r}")

    def expire_holds(self, now: float) -> list[QuotaPod]:
        """End the holds whose time is up, and return their pods. With a queue, this also moves that on."""
        self._state.now = now
        expired = self._end_holds(now)
        if self._queue and self._state.options.queue:
            finish(self._queue.run())
            finish(self._queue.advance())
        return expired

    def _judge(self, pod: QuotaPod, known: PodInfo | None) -> Verdict:
        if known is None:
            _require_valid_pod(pod)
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
        _require_valid_pod(pod)
        self._filter.catch_up(known.group)
        with Trial(self._state) as trial:
            trial.remove_pod(known)
            return self._filter.decide(self._state.record_for(pod))

    def _make_queue(self) -> Queue | None:
        """Keeping the waiting pods in order takes time, which a caller with no use for it is spared."""
        return Queue(self._state) if self._state.options.queue or self._state.options.backfill else None

    def _end_holds(self, now: float) -> list[QuotaPod]:
        expired = [self._pods.infos[uid] for uid in self._reservations.holds.due(now)]
        for info in expired:
            self.unreserve(info.pod.uid)
            if info.applied is None:
                self._lapsed.pop(info.pod.uid, None)
                self._lapsed[info.pod.uid] = info.pod, now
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
    )


def _require_valid_pod(pod: QuotaPod) -> None:
    if not pod.uid:
        raise InvalidError("a pod needs a UID")
    _require_valid("a pod's requests", pod.requests)


def _require_valid(what: str, resources: ResourceList) -> None:
    if not isinstance(resources, ResourceList):
        raise TypeError(f"{what} must be a ResourceList, not {type(resources).__name__}")
    for resource, amount in resources.amounts.items():
        if amount < 0:
            raise InvalidError(f"{what}: {resource}: {resources[resource]} is negative")
