"""What a QuotaGroup's status should say, and the patch that makes it so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from quota import ResourceList
from quota.elastic.engine import Figures, QuotaObject
from quota.objects import QuotaGroup
from quota.objects.meta import Labels
from quota.objects.quota_group import Condition, QuotaGroupStatus
from server.files.errors import one_line
from server.service.balance import readable

_READY = "Ready"
_MOST_PROBLEMS = 5
_LONGEST_MESSAGE = 4096


def status_of(
    entry: QuotaObject, quota: QuotaGroup, figures: Sequence[Figures], waiting: int
) -> QuotaGroupStatus:
    """`waiting` counts the pods of the group and its descendants."""
    used = {each.resource: each.used for each in figures if each.used}
    runtime = {each.resource: each.runtime for each in figures if each.runtime is not None}
    columns = {
        "min": {each.resource: each.min for each in figures if each.min},
        "max": {each.resource: each.max for each in figures if each.max is not None},
        "used": used,
        "runtime": {resource: amount for resource, amount in runtime.items() if amount},
    }
    others = [each for each in quota.status.conditions if each.type != _READY]
    return QuotaGroupStatus(
        observed_generation=quota.metadata.generation,
        used=_quantities(used),
        request=_quantities({each.resource: each.request for each in figures if each.request}),
        runtime=_quantities(runtime),
        effective_min=_quantities({each.resource: each.effective_min or 0 for each in figures if each.min}),
        waiting_pods=waiting,
        columns=Labels({name: _line(amounts) for name, amounts in columns.items() if amounts}),
        conditions=(_ready(entry, quota), *others),
        invalid=entry.note or "",
    )


def status_patch(old: QuotaGroupStatus, new: QuotaGroupStatus) -> dict[str, Any]:
    """A merge patch removes only the keys that it sets to null. A condition keeps its time until its status changes."""
    before, after = (msgspec.to_builtins(each, enc_hook=dict) for each in (old, new))
    patch: dict[str, Any] = {each.encode_name: None for each in msgspec.structs.fields(new)} | after
    for key, value in after.items():
        if isinstance(value, dict):
            patch[key] = dict.fromkeys(before.get(key, ())) | value
    patch["conditions"][0].setdefault("lastTransitionTime", datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
    return patch


def _ready(entry: QuotaObject, quota: QuotaGroup) -> Condition:
    """It has no time if its status is new."""
    status = "False" if entry.problems else "True"
    since = (
        each.last_transition_time
        for each in quota.status.conditions
        if (each.type, each.status) == (_READY, status)
    )
    problems = "; ".join(map(one_line, entry.problems[:_MOST_PROBLEMS]))[:_LONGEST_MESSAGE]
    return Condition(
        type=_READY,
        status=status,
        reason=_reason(entry),
        message=problems or "the spec is in force",
        observed_generation=quota.metadata.generation,
        last_transition_time=next(since, ""),
    )


def _reason(entry: QuotaObject) -> str:
    if entry.is_held:
        return "EditHeld"
    return "FlavorDeleted" if entry.lacks_only_flavors else "Invalid" if entry.problems else "InForce"


def _quantities(amounts: Mapping[str, int]) -> Labels:
    return Labels(ResourceList.from_amounts(amounts).to_strings())


def _line(amounts: Mapping[str, int]) -> str:
    return ",".join(
        f"{resource}={readable(resource, amount)}" for resource, amount in sorted(amounts.items())
    )
