"""A group's spec and summary, between protobuf messages and the engine's types."""

from __future__ import annotations

from dataclasses import replace

from quota.durations import duration_text, parse_duration
from quota.elastic import Budget, InvalidError, QuotaInfoSummary, QuotaSpec
from quota.resources import NO_RESOURCES
from server.rpc.convert import read_resources, read_text
from server.rpc.generated import quota_pb2, spec_pb2
from server.rpc.selectors import read_selector, write_selector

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
