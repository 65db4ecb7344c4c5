"""Labels and label selectors, between protobuf messages and records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from quota.elastic import InvalidError
from quota.objects.meta import Labels, LabelSelector, Requirement

if TYPE_CHECKING:
    from server.rpc.generated import spec_pb2

_MOST_ENTRIES = 1024


def read_labels(field: str, entries: Mapping[str, str]) -> Labels:
    _require_few(field, len(entries))
    return Labels(entries)


def read_selector(field: str, message: spec_pb2.LabelSelector) -> LabelSelector:
    expressions = message.match_expressions
    _require_few(field, len(expressions) + sum(len(each.values) for each in expressions[:_MOST_ENTRIES]))
    _require_few(field, len(message.match_labels))
    return selector_of(message)


def selector_of(message: spec_pb2.LabelSelector) -> LabelSelector:
    return LabelSelector(
        match_labels=Labels(message.match_labels),
        match_expressions=tuple(
            Requirement(key=each.key, operator=each.operator, values=tuple(each.values))
            for each in message.match_expressions
        ),
    )


def write_selector(selector: LabelSelector, into: spec_pb2.LabelSelector) -> None:
    into.SetInParent()
    into.match_labels.update(selector.match_labels)
    for each in selector.match_expressions:
        into.match_expressions.add(key=each.key, operator=each.operator, values=each.values)


def _require_few(field: str, count: int) -> None:
    if count > _MOST_ENTRIES:
        raise InvalidError(f"{field}: at most {_MOST_ENTRIES} entries")
