"""Findings as one namespace may see them: any group or node may be named, but only its own pods and workloads.

Every sentence and field of an answer is rendered from findings, so they are the one thing to filter. Text passes only
where `TEXTS` says what it is, and a field that is added later is blank until it is listed there.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any, cast

import msgspec

from quota.elastic.admission.gang_needs import GangNeeds
from quota.elastic.explain import findings as f
from quota.elastic.explain.findings import HIDDEN, Findings
from quota.elastic.model.decision import Decision, Reason, Shortfall
from quota.elastic.model.gang import gang_uid
from quota.elastic.model.pod import QuotaPod
from quota.elastic.reclaim.victim_rights import Cover


class Text(enum.Enum):
    PUBLIC = enum.auto()
    """It names groups, resources, flavors or nodes, or is a fixed phrase."""
    KEY = enum.auto()
    """`namespace/name`, or several. Another namespace's is replaced by `HIDDEN`."""
    SAMPLE = enum.auto()
    """A few examples beside a count. Other namespaces' are left out."""
    OF_MEMBERS = enum.auto()
    """Free text about the pod or its gang's members. It is hidden if those may be in other namespaces."""


def _texts(public: str = "", **others: Text) -> dict[str, Text]:
    return dict.fromkeys(public.split(), Text.PUBLIC) | others


TEXTS: dict[type, dict[str, Text]] = {
    Findings: _texts(
        "path scheduler guaranteed_by guaranteed_for unchecked doubt flavors other_flavors by_plain_min"
    ),
    Decision: _texts("quota limited_by flavor", gang=Text.KEY, detail=Text.OF_MEMBERS),
    Shortfall: _texts("resource limit_kind"),
    GangNeeds: _texts("requests free topology domain flavors"),
    f.Share: _texts("group resource parent"),
    f.BudgetUse: _texts("group resource period"),
    f.Holder: _texts("group resource", workloads=Text.SAMPLE),
    f.Step: _texts("group resource"),
    f.Remedy: _texts("flavors"),
    f.OnFlavor: _texts("flavors"),
    f.Prospect: _texts("nodes flavors", broken_gangs=Text.SAMPLE),
    f.Reserved: _texts("group requests nodes", gang=Text.KEY),
    f.QueuePlace: _texts(first_ahead=Text.SAMPLE),
    f.Unsuited: _texts("first"),
    f.Blocker: _texts("group holds", budgets=Text.KEY),
    Cover: _texts("group mins"),
    f.Obstacle: _texts("node full_group lack keepers", kept_for=Text.KEY),
    f.IdleShare: _texts("group resource"),
    f.Statement: _texts(value=Text.OF_MEMBERS, first_pod=Text.KEY),
    # The roles of a gang that spans namespaces are those that the pod itself lists.
    f.Difference: _texts("role"),
    f.TakeBack: _texts(budgets=Text.KEY),
    f.GangFacts: _texts("topology domain later_requests set_aside covered missing_roles", key=Text.KEY),
    f.Deadlock: _texts("held later_requests", first=Text.KEY),
}
_COUNTS_MEMBERS = (Reason.INCOMPLETE_GANG, Reason.GANG_NO_ROOM, Reason.GANG_TOO_LARGE)
"""The details of these say how many, and never which."""


def seen_from_its_namespace(found: Findings) -> Findings:
    return cast("Findings", _Redactor(found.pod).record(found))


def _fields(kind: Any) -> Sequence[str]:
    if dataclasses.is_dataclass(kind):
        return [each.name for each in dataclasses.fields(kind)]
    return cast("Sequence[str]", kind.__struct_fields__ if issubclass(kind, msgspec.Struct) else kind._fields)


class _Redactor:
    def __init__(self, pod: QuotaPod) -> None:
        self._namespace = pod.namespace
        self._gang = pod.gang.key(pod.namespace) if pod.gang else None
        self._spans_namespaces = bool(pod.gang and pod.gang.spans_namespaces)

    def record(self, record: Any) -> Any:
        kind = type(record)
        texts = TEXTS.get(kind, {})
        if kind is Decision and record.reason in _COUNTS_MEMBERS:
            texts = texts | _texts("detail")
        shown = {name: self._value(getattr(record, name), texts.get(name)) for name in _fields(kind)}
        if kind is f.Holder:
            shown["other_workloads"] += len(record.workloads) - len(shown["workloads"])
        return kind(**shown)

    def _value(self, value: Any, text: Text | None) -> Any:
        if text is Text.PUBLIC or isinstance(value, int | float | enum.Enum | None):
            return value
        if isinstance(value, str):
            if not value or text is None:
                return ""
            is_shown = self._is_own(value) if text is not Text.OF_MEMBERS else not self._spans_namespaces
            return value if is_shown else HIDDEN
        if isinstance(value, QuotaPod):
            is_shown = value.namespace == self._namespace
            return value if is_shown else QuotaPod(HIDDEN, schedulable=value.schedulable)
        if isinstance(value, f.Owner):
            return value if self._is_own(value.key) else f.Owner("", HIDDEN)
        if isinstance(value, Mapping):
            return {key: each for key, each in value.items() if text is Text.SAMPLE and self._is_own(each)}
        if type(value) is tuple:
            shown = (each for each in value if text is not Text.SAMPLE or self._is_own(each))
            return tuple(self._value(each, text) for each in shown)
        return self.record(value)

    def _is_own(self, named: str | f.OwnerUse) -> bool:
        """The key of a gang that spans namespaces lists its parts, with commas between them."""
        key = named.removeprefix(gang_uid("")) if isinstance(named, str) else named.owner.key
        return key == self._gang or (key.startswith(f"{self._namespace}/") and "," not in key)
