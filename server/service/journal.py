"""What has happened: counts for metrics, the latest events for the page, and a log line for each change."""

from __future__ import annotations

import logging
import time
from bisect import bisect_left
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Container, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from quota.elastic import Decision, QuotaPod, Reason
from quota.elastic.engine import Plan, PreemptionReview, Veto, Victim
from server.service.logs import write_line

log = logging.getLogger(__name__)

LATENCY_BOUNDS = (25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 10e-3, 25e-3, 50e-3, 0.1)
_REASON_NAMES = {reason: reason.value for reason in Reason}
_RECENT = 100
_NODES_LOGGED = 3
_MOST_REFUSED = 20_000


class Refusal(msgspec.Struct, frozen=True, gc=False):
    time: float
    pod: QuotaPod
    decision: Decision


class Eviction(NamedTuple):
    time: float
    victim: Victim
    plan: Plan
    outcome: str
    """`evicted`, `dry_run` or `failed`."""


class Latency:
    """A histogram of decisions' times. It has a bucket for each of `LATENCY_BOUNDS`, and one for all longer times."""

    def __init__(self) -> None:
        self.counts = [0] * (len(LATENCY_BOUNDS) + 1)
        self.seconds = 0.0


class Journal:
    def __init__(self, shadow: bool, groups: Container[str]) -> None:
        """`groups` is a live view of the names of the groups that exist."""
        self._groups = groups
        self._refusal_event = "would refuse" if shadow else "refused"
        self.decisions: Counter[tuple[str, Reason]] = Counter()
        """By call, `pre_filter` or `reserve`, and reason."""
        self.latency: defaultdict[str, Latency] = defaultdict(Latency)
        self.unavailable_calls = 0
        self.expired_holds = 0
        self.expired_nominations = 0
        self.wake_ups = 0
        self.releases = 0
        self.missed_turns = 0
        self.evictions: Counter[tuple[str, str]] = Counter()
        """By cause and outcome."""
        self.evictions_by_group: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        """The same, by the victim's group. Those that have gone are dropped whenever another is added."""
        self.preemptions: Counter[str] = Counter()
        """The scheduler's: `allowed`, or the commonest reason for which all its nodes were vetoed."""
        self.failed_writes: Counter[str] = Counter()
        """By what was being written: `wake`, `status`, `usage` and so on."""
        self.webhook_calls: Counter[tuple[str, str]] = Counter()
        """By hook and outcome."""
        self.certificate_expires: float | None = None
        """Of the webhooks' certificate in use, in seconds since 1970."""
        self.recent_refusals: deque[Refusal] = deque(maxlen=_RECENT)
        self.recent_evictions: deque[Eviction] = deque(maxlen=_RECENT)
        self._refused: OrderedDict[str, tuple[Reason, str]] = OrderedDict()
        self._vetoed: OrderedDict[str, Veto] = OrderedDict()

    def decided(self, call: str, pod: QuotaPod, decision: Decision, seconds: float) -> None:
        self.decisions[call, decision.reason] += 1
        latency = self.latency[call]
        latency.counts[bisect_left(LATENCY_BOUNDS, seconds)] += 1
        latency.seconds += seconds
        if decision.fits:
            changed = self._refused.pop(pod.uid, None)
            if log.isEnabledFor(logging.INFO if changed else logging.DEBUG):
                write_line("info" if changed else "debug", "admitted", _fields, pod, decision)
        elif self._refused.get(pod.uid) != (verdict := (decision.reason, decision.limited_by)):
            self._refused[pod.uid] = verdict
            if len(self._refused) > _MOST_REFUSED:
                self._refused.popitem(last=False)
            self.recent_refusals.append(Refusal(time.time(), pod, decision))
            if log.isEnabledFor(logging.INFO):
                write_line("info", self._refusal_event, _fields, pod, decision)

    def has_refused(self, uid: str) -> bool:
        return uid in self._refused

    def hold_expired(self, pod: QuotaPod) -> None:
        self.expired_holds += 1
        if log.isEnabledFor(logging.INFO):
            write_line("info", "hold expired", dict, {"pod": pod.key})

    def turn_missed(self, pod: QuotaPod) -> None:
        self.missed_turns += 1
        if log.isEnabledFor(logging.INFO):
            write_line("info", "turn missed", dict, {"pod": pod.key})

    def nomination_expired(self, pod: QuotaPod) -> None:
        self.expired_nominations += 1
        log.warning("nominee did not bind; backing off", extra={"fields": {"pod": pod.key}})

    def evicted(self, victim: Victim, plan: Plan, outcome: str, error: str = "") -> None:
        self.evictions[victim.cause.value, outcome] += 1
        if victim.group not in self.evictions_by_group:
            for name in [name for name in self.evictions_by_group if name not in self._groups]:
                del self.evictions_by_group[name]
        self.evictions_by_group[victim.group][victim.cause.value, outcome] += 1
        self.recent_evictions.append(Eviction(time.time(), victim, plan, outcome))
        fields = {
            "pod": victim.pod.key,
            "quota": victim.group,
            "cause": victim.cause.value,
            "for": plan.claimant.key if plan.claimant else plan.gang or plan.group,
            "node": victim.pod.node_name,
        }
        if victim.gang:
            fields["gang"] = victim.gang
        if plan.claimant and plan.gang:
            fields["for_gang"] = plan.gang
        event = {"evicted": "evicted", "dry_run": "would evict", "failed": "could not evict"}[outcome]
        log.info(event, extra={"fields": fields | {"error": error} if error else fields})

    def preemption_reviewed(
        self, pod: QuotaPod, review: PreemptionReview, allowed: Mapping[str, Sequence[QuotaPod]]
    ) -> None:
        """A veto is logged once for as long as its reason stays, since the scheduler asks again at every change."""
        fields: dict[str, object] = {"pod": pod.key, "quota": review.group}
        if allowed:
            self.preemptions["allowed"] += 1
            self._vetoed.pop(pod.uid, None)
            victims = {
                node: [each.key for each in pods] for node, pods in islice(allowed.items(), _NODES_LOGGED)
            }
            more = {"nodes": len(allowed), "vetoed_nodes": len(review.vetoed), "victims": victims}
            log.info("preemption allowed", extra={"fields": fields | more})
        elif review.vetoed:
            [(veto, _)] = Counter(review.vetoed.values()).most_common(1)
            self.preemptions[veto.value] += 1
            if self._vetoed.get(pod.uid) is not veto:
                self._vetoed[pod.uid] = veto
                if len(self._vetoed) > _MOST_REFUSED:
                    self._vetoed.popitem(last=False)
                nodes = {node: each.value for node, each in islice(review.vetoed.items(), _NODES_LOGGED)}
                log.info(
                    "preemption vetoed", extra={"fields": fields | {"reason": veto.value, "nodes": nodes}}
                )

    def write_failed(self, what: str, subject: str, error: Exception) -> None:
        self.failed_writes[what] += 1
        log.warning("write failed", extra={"fields": {"what": what, "object": subject, "error": str(error)}})


def _fields(pod: QuotaPod, decision: Decision) -> dict[str, object]:
    return {
        "pod": pod.key,
        "quota": decision.quota,
        "reason": _REASON_NAMES[decision.reason],
        "limited_by": decision.limited_by,
        "exceeded": decision.exceeded,
    }
