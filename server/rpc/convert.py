"""Pods and decisions, between protobuf messages and the engine's types. What a caller sent is checked here."""

from __future__ import annotations

from collections.abc import Mapping

from quota import QuantityError, ResourceList
from quota.caches import cached, shared_text
from quota.elastic import Decision, Gang, InvalidError, QuotaPod, Reason
from quota.elastic.engine import PodView
from quota.resources import MAX_RESOURCES, amount_text
from server.rpc.generated import scheduler_pb2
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
    # One sum spares most pods a check of each field.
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


def resolve_uid(pod: QuotaPod, known: Mapping[str, PodView]) -> QuotaPod:
    """A pod that has nothing but a UID stands for the known pod with that UID. Any other stands for itself."""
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


def _resources(pairs: tuple[tuple[str, str], ...]) -> ResourceList:
    resources = ResourceList(dict(pairs))
    for name, amount in resources.amounts.items():
        if amount < 0:
            raise QuantityError(f"{name}: {resources[name]} is negative")
    return resources


_shared_resources = cached(4096)(_resources)
