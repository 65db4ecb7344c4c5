"""Between protobuf messages and the engine's types. Whatever a caller sent is checked here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from quota import QuantityError, ResourceList
from quota.caches import cached, shared_text
from quota.durations import duration_text, parse_duration
from quota.elastic import Budget, Decision, Gang, InvalidError, QuotaInfoSummary, QuotaPod, QuotaSpec, Reason
from quota.elastic.engine import PodView
from quota.resources import MAX_RESOURCES, NO_RESOURCES, amount_text
from server.rpc.generated import quota_pb2, scheduler_pb2, spec_pb2
from server.rpc.selectors import read_selector, write_selector
from server.service import clock

MAX_TEXT = 512
"""The most characters in a UID, a name or a node name."""

_REASONS = {
    reason: (
        scheduler_pb2.Reason.Value(f"REASON_{reason.name}"),
        reason.never,
        reason not in (Reason.FITS, Reason.BACKFILL),
    )
    for reason in Reason
}
"""Each one's number, whether it is for ever, and whether it is a refusal."""
_SUMMARY_LISTS = (
    "max",
    "min",
    "auto_scale_min",
    "used",
    "non_preemptible_used",
    "request",
    "non_preemptible_request",
    "child_request",
    "shared_weight",
    "runtime",
    "allocated",
    "guaranteed",
    "effective_min",
    "uncounted_used",
    "lending_limit",
)


def read_text(field: str, text: str) -> str:
    if not text:
        raise InvalidError(f"{field} is required")
    if len(text) > MAX_TEXT:
        raise InvalidError(f"{field} is longer than {MAX_TEXT} characters")
    return text


def read_resources(field: str, entries: Mapping[str, str]) -> ResourceList:
    if len(entries) > MAX_RESOURCES:  # Before they are copied, which for a million takes a second.
        raise InvalidError(f"{field}: a list names at most {MAX_RESOURCES} resources")
    try:
        pairs = tuple([(name, entries[name]) for name in entries])
        return _shared_resources(pairs) if len(pairs) <= 16 else _resources(pairs)
    except QuantityError as error:
        raise InvalidError(f"{field}: {error}") from None


def read_pod(message: scheduler_pb2.Pod, known: Mapping[str, PodView]) -> QuotaPod:
    uid, namespace, name, quota, node = (
        message.uid,
        message.namespace,
        message.name,
        message.quota,
        message.node_name,
    )
    if not uid:
        if not name:
            raise InvalidError("pod.uid is required, or else pod.name")
        uid = f"{namespace}/{name}" if namespace else name
    too_complex, flavor = message.too_complex, message.flavor
    if len(uid) + len(namespace) + len(name) + len(quota) + len(node) + len(too_complex) > MAX_TEXT:
        for field in ("uid", "namespace", "name", "quota", "node_name", "too_complex"):
            read_text(f"pod.{field}", getattr(message, field) or "-")
    info = known.get(uid)
    return QuotaPod(
        uid,
        namespace=shared_text(namespace),
        name=name,
        quota=shared_text(quota),
        requests=read_resources("pod.requests", message.requests),
        priority=message.priority,
        non_preemptible=message.non_preemptible,
        node_name=shared_text(node),
        created=info.pod.created if info else clock.now(),
        has_claims=message.has_claims,
        may_preempt=not message.never_preempts,
        over_limit=too_complex,
        gang=_read_gang(message.gang) if message.HasField("gang") else None,
        flavor=flavor and shared_text(read_text("pod.flavor", flavor)),
    )


def _read_gang(message: scheduler_pb2.Gang) -> Gang:
    if message.size < 0:
        raise InvalidError("pod.gang.size cannot be negative")
    return Gang(
        read_text("pod.gang.name", message.name),
        message.size,
        message.topology and read_text("pod.gang.topology", message.topology),
        read_resources("pod.gang.later_requests", message.later_requests),
    )


def _write_gang(gang: Gang) -> scheduler_pb2.Gang:
    """In a cluster the watch has the whole declaration, so a caller only has to show that there is one."""
    return scheduler_pb2.Gang(
        name=gang.name[:MAX_TEXT],
        size=gang.size,
        topology=gang.topology[:MAX_TEXT],
        later_requests=gang.later_requests.to_strings(),
    )


def referent(pod: QuotaPod, known: Mapping[str, PodView]) -> QuotaPod:
    """The pod itself; for a UID alone, the pod that is known by it."""
    info = None if pod.name else known.get(pod.uid)
    return info.pod if info and pod == QuotaPod(pod.uid, created=pod.created) else pod


def write_pod(pod: QuotaPod, quota: str | None = None) -> scheduler_pb2.Pod:
    return scheduler_pb2.Pod(
        uid=pod.uid,
        namespace=pod.namespace,
        name=pod.name,
        quota=pod.quota if quota is None else quota,
        requests=pod.requests.to_strings(),
        priority=pod.priority,
        non_preemptible=pod.non_preemptible,
        node_name=pod.node_name,
        has_claims=pod.has_claims,
        never_preempts=not pod.may_preempt,
        too_complex=pod.over_limit,
        gang=_write_gang(pod.gang) if pod.gang else None,
        flavor=pod.flavor,
    )


def write_decision(decision: Decision, into: scheduler_pb2.Decision) -> None:
    into.reason, never, is_refusal = _REASONS[decision.reason]
    into.quota = decision.quota
    if decision.fits:
        into.fits, into.shadowed = True, is_refusal
        if decision.flavor:
            into.flavor = decision.flavor
        if decision.reason is Reason.FITS:
            return
    into.limited_by, into.message = decision.limited_by, decision.message
    if decision.gang:
        into.gang = decision.gang
    if never:
        into.never = True
    for shortfall in decision.shortfalls:
        resource = shortfall.resource
        into.exceeded.append(resource)
        into.shortfalls.add(
            resource=resource,
            requested=amount_text(resource, shortfall.requested),
            used=amount_text(resource, shortfall.used),
            limit=amount_text(resource, shortfall.limit),
            limit_kind=shortfall.limit_kind,
            estimated=shortfall.estimated,
        )


def read_spec(message: spec_pb2.QuotaSpec, current: QuotaSpec | None) -> QuotaSpec:
    """What only a manifest can say, such as its namespace and tree, stays as it is in the `current` spec."""
    group = f"group {read_text('quota.name', message.name)}"
    weight = read_resources(f"{group}: shared_weight", message.shared_weight)
    selector = read_selector(f"{group}: namespace_selector", message.namespace_selector)
    return replace(
        current or QuotaSpec(message.name),
        parent=message.parent and read_text("quota.parent", message.parent),
        is_parent=message.is_parent,
        min=read_resources(f"{group}: min", message.min),
        max=read_resources(f"{group}: max", message.max),
        shared_weight=NO_RESOURCES if current and current.is_quota_group and weight.is_zero() else weight,
        allow_lent_resource=message.allow_lent_resource or not message.HasField("allow_lent_resource"),
        namespaces=tuple(read_text(f"{group}: each of namespaces", name) for name in message.namespaces),
        lending_limit=read_resources(f"{group}: lending_limit", message.lending_limit),
        reserve_after=_read_duration(f"{group}: reserve_after", message.reserve_after, may_be_never=True),
        min_runtime=_read_duration(f"{group}: min_runtime", message.min_runtime),
        namespace_selector=selector if message.HasField("namespace_selector") else None,
        budget=_read_budget(f"{group}: budget", message.budget) if message.HasField("budget") else None,
    )


def _read_budget(field: str, message: spec_pb2.Budget) -> Budget:
    return Budget(
        read_text(f"{field}.period", message.period), read_resources(f"{field}.hours", message.hours)
    )


def _read_duration(field: str, text: str, may_be_never: bool = False) -> float | None:
    checked = text and read_text(field, text)
    try:
        return parse_duration(checked, may_be_never) if checked else None
    except ValueError as error:
        raise InvalidError(f"{field}: {error}") from None


def write_summary(summary: QuotaInfoSummary) -> quota_pb2.QuotaInfoSummary:
    message = quota_pb2.QuotaInfoSummary(
        name=summary.name,
        parent_name=summary.parent_name,
        is_parent=summary.is_parent,
        runtime_version=summary.runtime_version,
        allow_lent_resource=summary.allow_lent_resource,
        tree=summary.tree,
        namespaces=summary.namespaces,
        problem=summary.problem,
        warning=summary.warning,
        no_ceiling=summary.no_ceiling,
        budget_used_hours=summary.budget_used_hours,
        reserve_after="" if summary.reserve_after is None else duration_text(summary.reserve_after),
        min_runtime="" if summary.min_runtime is None else duration_text(summary.min_runtime),
        **{field: getattr(summary, field).to_strings() for field in _SUMMARY_LISTS},
    )
    if budget := summary.budget:
        message.budget.CopyFrom(spec_pb2.Budget(period=budget.period, hours=budget.hours.to_strings()))
    if summary.namespace_selector is not None:
        write_selector(summary.namespace_selector, message.namespace_selector)
    return message


def _resources(pairs: tuple[tuple[str, str], ...]) -> ResourceList:
    resources = ResourceList(dict(pairs))
    for name, amount in resources.amounts.items():
        if amount < 0:
            raise QuantityError(f"{name}: {resources[name]} is negative")
    return resources


_shared_resources = cached(4096)(_resources)
