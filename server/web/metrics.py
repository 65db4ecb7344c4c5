"""A scrape: the replica's own metrics, then those of the groups if they can be trusted."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Iterator, Mapping
from itertools import accumulate, chain, product
from typing import TypeVar

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from quota.elastic import Reason
from quota.elastic.engine import Cause, ReservationKind, Veto
from quota.objects.kinds import KINDS
from quota.steps import in_slices
from server.service.journal import LATENCY_BOUNDS, Journal, Latency
from server.service.logs import dropped_lines
from server.service.slices import run_sliced, sliced
from server.service.state import State
from server.web.eviction_metrics import eviction_metrics
from server.web.group_metrics import group_metrics, usage_metric
from server.webhook.wire import OUTCOMES

LabelsT = TypeVar("LabelsT", bound=tuple[str, ...])

# Each series starts at zero, since `increase` cannot see the step that makes one appear.
_CALLS = ("pre_filter", "reserve")
_OUTCOMES = ("evicted", "dry_run", "failed")
_WRITES = ("wake", "release", "reason", "status", "event", "binding", "job_tracking", "usage")


class Metrics(Collector):
    def __init__(self, state: State) -> None:
        self._state = state
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(namespace="fairweir", registry=self._registry)

    async def scrape(self) -> AsyncIterator[bytes]:
        """Prometheus's text format, a piece at a time."""
        state = self._state
        own = generate_latest(self._registry)
        families: list[list[str]] = []
        if not state.unready():
            families += await run_sliced(group_metrics(state.engine.view))
            families.append(await run_sliced(usage_metric(state.engine)))
            families.append(await run_sliced(eviction_metrics(state)))
        pieces = chain.from_iterable(map(in_slices, families))
        return sliced(chain([own], ("".join(lines).encode(errors="backslashreplace") for lines in pieces)))

    def collect(self) -> Iterator[Metric]:
        state = self._state
        yield _gauge("ready", "1 while this replica's view can be trusted.", not state.unready())
        yield _gauge(
            "active", "1 while this replica is ready and is the one to decide.", not state.inactive()
        )
        yield _gauge("shadow", "1 in shadow mode, where every pod passes.", state.settings.shadow)
        counts = state.engine.view.reservation_counts()
        nominations = counts[ReservationKind.RECLAIM] + counts[ReservationKind.PREEMPTION]
        yield _gauge("holds", "Pods that passed and have not bound yet.", counts[ReservationKind.HOLD])
        yield _gauge("nominations", "Pods for which freed room is kept.", nominations)
        yield _gauge(
            "turns",
            "Pods that may start, and that the scheduler has yet to bring.",
            counts[ReservationKind.TURN],
        )
        ages = GaugeMetricFamily(
            "fairweir_cache_age_seconds", "Time since the kind was known to be current.", labels=["kind"]
        )
        for kind in KINDS:
            if state.cluster and math.isfinite(age := state.cluster.cache.age(kind)):
                ages.add_metric([kind.resource], age)
        yield ages
        yield from _counters(state.journal)
        yield _counter(
            "log_lines_dropped", "Lines that the log's reader did not take.", {(): dropped_lines()}
        )
        yield _latency(state.journal)
        yield from _webhooks(state.journal)
        available = GaugeMetricFamily(
            "fairweir_api_available", "1 while the API server reaches the aggregated API."
        )
        if state.is_api_available is not None:
            available.add_metric([], state.is_api_available)
        yield available


def _webhooks(journal: Journal) -> Iterator[Metric]:
    calls = {(hook, it.value): journal.webhook_calls[hook, it] for hook in OUTCOMES for it in OUTCOMES[hook]}
    yield _counter("webhook_calls", "Calls to the admission webhooks.", calls, "hook", "outcome")
    expiry = GaugeMetricFamily(
        "fairweir_webhook_certificate_expiry_timestamp_seconds",
        "When the certificate that this replica serves the webhooks with expires.",
    )
    if journal.certificate_expires is not None:
        expiry.add_metric([], journal.certificate_expires)
    yield expiry


def _counters(journal: Journal) -> Iterator[Metric]:
    decisions = {(call, why.value): journal.decisions[call, why] for call, why in product(_CALLS, Reason)}
    yield _counter("decisions", "Verdicts on pods.", decisions, "call", "reason")
    yield _counter(
        "unavailable_calls", "Calls to a replica that was not active.", {(): journal.unavailable_calls}
    )
    yield _counter("holds_expired", "Holds that ran out before the pod bound.", {(): journal.expired_holds})
    yield _counter(
        "nominations_expired", "Nominees that did not bind in time.", {(): journal.expired_nominations}
    )
    yield _counter("turns_missed", "Turns that the pod did not use in time.", {(): journal.missed_turns})
    yield _counter("wake_ups", "Waiting pods that were sent back to the scheduler.", {(): journal.wake_ups})
    yield _counter(
        "releases", "Pods that were admitted and released from their gate.", {(): journal.releases}
    )
    evictions = dict.fromkeys(product([cause.value for cause in Cause], _OUTCOMES), 0) | journal.evictions
    yield _counter(
        "evictions", "Evictions made, planned in a dry run, or failed.", evictions, "cause", "outcome"
    )
    verdicts = {(each,): journal.preemptions[each] for each in ("allowed", *(veto.value for veto in Veto))}
    yield _counter("preemptions", "The scheduler's preemptions, allowed or vetoed.", verdicts, "verdict")
    writes = {(what,): journal.failed_writes[what] for what in (*_WRITES, *journal.failed_writes)}
    yield _counter("failed_writes", "Writes to the API server that failed.", writes, "what")


def _latency(journal: Journal) -> Metric:
    histogram = HistogramMetricFamily(
        "fairweir_decision_duration_seconds", "Time that the engine took for a verdict.", labels=["call"]
    )
    bounds = [*(f"{bound:g}" for bound in LATENCY_BOUNDS), "+Inf"]
    for call in _CALLS:
        latency = journal.latency.get(call) or Latency()
        histogram.add_metric(
            [call], list(zip(bounds, accumulate(latency.counts), strict=True)), latency.seconds
        )
    return histogram


def _gauge(name: str, text: str, value: int) -> Metric:
    return GaugeMetricFamily(f"fairweir_{name}", text, int(value))


def _counter(name: str, text: str, counts: Mapping[LabelsT, int], *labels: str) -> Metric:
    counter = CounterMetricFamily(f"fairweir_{name}", text, labels=labels)
    for values, count in counts.items():
        counter.add_metric(values, count)
    return counter
