"""The calls that a scheduler and an administrator make."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from quota.elastic.admission import backfill
from quota.elastic.model.decision import Decision
from quota.elastic.model.errors import InUseError, InvalidError, NotFoundError
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.model.spec import BUILT_IN, ROOT, QuotaSpec
from quota.elastic.specs.review import Validator
from quota.elastic.state.holds import Holds
from quota.elastic.state.pods import same_charge
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.summary import QuotaInfoSummary, summarise
from quota.resources import ResourceList

_PENDING, _HELD, _BOUND = PodState.PENDING, PodState.HELD, PodState.BOUND


class GroupQuotaManager:
    """A tree of quota groups and their pods. It is not thread-safe; a call that raises changes nothing."""

    def __init__(self, options: Options | None = None) -> None:
        self._books = QuotaState(options or Options())
        _require_valid("the default group's max", self._books.options.default_max)
        self._pods, self._nominations = self._books.pods, self._books.nominations
        self._holds = Holds(self._books.options.hold_time)

    def set_capacity(self, total: ResourceList) -> None:
        _require_valid("capacity", total)
        self._books.set_capacity(total)

    def apply_quota(self, spec: QuotaSpec) -> None:
        """Add a group, or replace its whole spec. Its pods and children stay with it."""
        self.apply_quotas([spec])

    def apply_quotas(self, specs: Iterable[QuotaSpec]) -> None:
        """Apply all or none. Only the result has to be valid, so the order does not matter."""
        specs = list(specs)
        for error in Validator(self._books.tree, self._books.membership, specs).errors():
            raise error
        for spec in specs:
            self._books.put_quota(spec)

    def delete_quota(self, name: str) -> None:
        """Delete a group with no children. Its pods go wherever they would have gone without it."""
        if name in (*BUILT_IN, "root"):
            raise InUseError(f"group {name} is built in")
        if name not in self._books.groups:
            raise NotFoundError(f"there is no group {name!r}")
        if children := sorted(child.name for child in self._books.tree.children(name)):
            raise InUseError(f"group {name} has children: {', '.join(children[:10])}")
        self._books.remove_quota(name)

    def quota_names(self) -> list[str]:
        """Every group, the built-in ones too, sorted."""
        return sorted([ROOT, *self._books.groups])

    def get_quota(self, name: str, *, include_pods: bool = False) -> QuotaInfoSummary:
        books = self._books
        group = books.tree.roots[""] if name in (ROOT, "root") else books.groups.get(name)
        if group is None:
            raise NotFoundError(f"there is no group {name!r}")
        return summarise(group, books.options, include_pods)

    def apply_pod(self, pod: QuotaPod) -> None:
        """Add or update a pod. One with a node counts as used, even past its limit, and stays bound."""
        _require_valid_pod(pod)
        info = self._pods.infos.get(pod.uid)
        self._books.version += 1
        if info is None:
            self._pods.add(PodInfo(pod, _BOUND if pod.node_name else _PENDING, pod))
            return
        if info.state is _BOUND and not pod.node_name:
            pod = replace(pod, node_name=info.pod.node_name)
        info.applied = pod
        self._move(info, pod, _BOUND if pod.node_name else info.state)

    def delete_pod(self, uid: str) -> None:
        """Forget a pod, if it is known."""
        self._holds.lapsed.pop(uid, None)
        if info := self._pods.infos.get(uid):
            self._holds.deadlines.pop(uid, None)
            self._pods.remove(info)
            if self._nominations.by_uid:
                self._nominations.follow_pod(uid)
            self._books.version += 1

    def pre_filter(self, pod: QuotaPod) -> Decision:
        """Whether the pod fits now, judged as if it had been added. It changes nothing."""
        books = self._books
        known = self._pods.infos.get(pod.uid)
        if known is None:
            _require_valid_pod(pod)
            info = PodInfo(pod, _PENDING, None)
            info.group, info.membership_refusal = books.membership.resolve(pod.quota, pod.namespace)
        elif known.state is _BOUND:
            return books.groups[known.group].fits
        elif pod is not known.pod and not same_charge(pod, known.pod):
            return self._pre_filter_afresh(known, pod)
        elif known.state is _HELD:
            # A hold follows its pod's labels and outlives a lowered max, but is no way past a max.
            group = books.groups[known.group]
            over = any(level.used > level.max for each, _ in group.charges(pod) for level in each.lineage())
            return self._pre_filter_afresh(known, pod) if over or known.membership_refusal else group.fits
        else:
            info = known
        decision = books.decide(info)
        if books.options.backfill and not decision.fits:
            return backfill.reconsider(books, info, decision)
        return decision

    def reserve(self, pod: QuotaPod, now: float | None = None) -> Decision:
        """Check and hold in one step. Asking again renews the hold; without `now` it never expires."""
        decision = self.pre_filter(pod)
        if not decision.fits:
            return decision
        info = self._pods.infos.get(pod.uid)
        if info is None:
            self._pods.add(PodInfo(replace(pod, node_name="") if pod.node_name else pod, _HELD, None))
            self._books.version += 1
        elif info.state is _BOUND:
            return decision
        else:
            self._move(info, _recharged(info.pod, pod), _HELD)
        self._holds.start(info.pod if info and info.pod.has_claims else pod, now)
        return decision

    def unreserve(self, uid: str) -> None:
        """End a hold, if there is one. A bound pod is never freed."""
        info = self._pods.infos.get(uid)
        if info is not None and info.state is _HELD:
            if info.applied is None:
                self.delete_pod(uid)
            else:
                self._move(info, info.applied, _PENDING)

    def post_bind(self, uid: str, node_name: str) -> None:
        """Confirm that a pod is on a node. It counts from now on, even if its hold had expired."""
        if not node_name:
            raise InvalidError("a bound pod needs a node name")
        info = self._pods.infos.get(uid)
        pod = info.pod if info else self._holds.lapsed.pop(uid, None)
        if pod is None:
            raise NotFoundError(f"there is no pod with UID {uid!r}")
        if info is None or info.state is not _BOUND:
            self.apply_pod(replace(pod, node_name=node_name))

    def expire_holds(self, now: float) -> list[QuotaPod]:
        """End the holds whose time is up, and return their pods."""
        expired = [self._pods.infos[uid] for uid in self._holds.due(now)]
        for info in expired:
            self.unreserve(info.pod.uid)
            if info.applied is None:
                self._holds.remember(info.pod)
        return [info.pod for info in expired]

    def _pre_filter_afresh(self, known: PodInfo, pod: QuotaPod) -> Decision:
        """Judge a known pod as if it were new. Its record steps aside meanwhile."""
        self._pods.remove(known)
        try:
            return self.pre_filter(pod)
        finally:
            self._pods.add(known)

    def _move(self, info: PodInfo, pod: QuotaPod, state: PodState) -> None:
        self._pods.update(info, pod, state)
        self._books.version += 1
        if state is not _HELD:
            self._holds.deadlines.pop(pod.uid, None)
        if self._nominations.by_uid:
            self._nominations.follow_pod(pod.uid)


def books_of(manager: GroupQuotaManager) -> QuotaState:
    """The inside of a manager, for fairweir's own planners, reports and server."""
    return manager._books


def holds_of(manager: GroupQuotaManager) -> Holds:
    return manager._holds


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
