"""The fields and types that the API server decodes a quota by, held against an object as it was written."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from server.files.syntax import Bare

Check = Callable[[Any, str], Iterator[str]]
"""Takes a value that is not null, and its path. Gives each problem, with the path in front."""

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_AMOUNT = re.compile(r"\+?(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?\d+)?")
"""The pattern of the chart's CRD."""


def sent(value: Any) -> Any:
    """A scalar as kubectl sends it."""
    return value.for_json() if type(value) is Bare else value


def _anything(_value: Any, _path: str) -> Iterator[str]:
    return iter(())


def _text(value: Any, path: str) -> Iterator[str]:
    if type(value) in (dict, list):
        yield f"{path}: expected text"
    elif type(sent(value)) is not str:
        written = str(value).lower() if type(value) is bool else value
        yield f'{path}: {written} is not text; write it in quotes, as "{written}"'


def _time(value: Any, path: str) -> Iterator[str]:
    if type(value) is not str or not _TIME.fullmatch(value):
        yield f"{path}: write a time such as 2026-01-31T12:00:00Z"


def _is_integer(value: Any) -> bool:
    number = sent(value)
    return type(number) in (int, float) and abs(number) < 2**63 and number == int(number)


def _integer(value: Any, path: str) -> Iterator[str]:
    if not _is_integer(value):
        yield f"{path}: expected a whole number"


def _boolean(value: Any, path: str) -> Iterator[str]:
    if type(sent(value)) is not bool:
        yield f"{path}: expected true or false, without quotes"


def _int_or_string(value: Any, path: str) -> Iterator[str]:
    """A CRD cannot say "a quantity", so unlike a built-in kind it takes no bare fraction."""
    amount = sent(value)
    if type(amount) is not str and not _is_integer(value):
        yield f'{path}: a bare number must be whole and fit in 64 bits; write it in quotes, as "{value}"'
    elif not _AMOUNT.fullmatch(amount) if type(amount) is str else amount < 0:
        yield f"{path}: {value} is not an amount such as 2, 500m or 4Gi"


def _text_like(pattern: str, longest: int, expected: str) -> Check:
    def check_text(value: Any, path: str) -> Iterator[str]:
        yield from _text(value, path)
        if type(text := sent(value)) is str and not (
            len(text) <= longest and re.fullmatch(pattern, text, re.ASCII)
        ):
            yield f"{path}: {text!r} is not allowed; write {expected}"

    return check_text


def _short_amount(value: Any, path: str) -> Iterator[str]:
    yield from _int_or_string(value, path)
    if type(text := sent(value)) is str and (len(text) > 64 or re.search(r"[eE][-+]?\d{3}", text)):
        yield f"{path}: an amount has at most 64 characters, and its exponent at most two digits"


def _list_of(check: Check, may_have_nulls: bool = True) -> Check:
    def check_list(value: Any, path: str) -> Iterator[str]:
        if type(value) is not list:
            yield f"{path}: expected a list"
            return
        for index, item in enumerate(value):
            if item is not None:
                yield from check(item, f"{path}[{index}]")
            elif not may_have_nulls:
                yield f"{path}: an item is empty; remove it"

    return check_list


def _map(others: Check | None = None, /, **fields: Check) -> Check:
    """With no check for `others`, they are unknown fields, which kubectl has the server refuse."""

    def check_map(value: Any, path: str) -> Iterator[str]:
        if type(value) is not dict:
            yield f"{path}: expected a map"
            return
        for key, entry in value.items():
            inner = f"{path}.{key}" if path else key
            if (check := fields.get(key, others)) is None:
                yield f"{inner}: unknown field; remove it"
            elif entry is not None:
                yield from check(entry, inner)

    return check_map


_METADATA = _map(
    **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion", "selfLink"), _text),
    **dict.fromkeys(("generation", "deletionGracePeriodSeconds"), _integer),
    **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), _time),
    **dict.fromkeys(("labels", "annotations"), _map(_text)),
    finalizers=_list_of(_text),
    ownerReferences=_list_of(
        _map(
            **dict.fromkeys(("apiVersion", "kind", "name", "uid"), _text),
            **dict.fromkeys(("controller", "blockOwnerDeletion"), _boolean),
        )
    ),
    managedFields=_list_of(
        _map(
            **dict.fromkeys(("manager", "operation", "apiVersion", "fieldsType", "subresource"), _text),
            time=_time,
            fieldsV1=_anything,
        )
    ),
)
_AMOUNTS = _map(_int_or_string)
_QUANTITIES = _map(_anything)
_SCOPE = _map(scopeName=_text, operator=_text, values=_list_of(_text))

ELASTIC_QUOTA = _map(
    _anything, metadata=_METADATA, spec=_map(min=_AMOUNTS, max=_AMOUNTS), status=_map(used=_AMOUNTS)
)
_LIMITS = _map(_short_amount)
_LABEL = _text_like(
    r"([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?",
    63,
    "a label's value: up to 63 letters, digits, '-', '_' and '.'",
)
_NAMESPACE = _text_like(
    r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", 63, "a namespace's name: up to 63 lower-case letters, digits and '-'"
)
_EXPRESSION = _map(key=_text, operator=_text, values=_list_of(_LABEL, may_have_nulls=False))
_CONDITION = _map(
    **dict.fromkeys(
        ("type", "status", "reason", "message", "observedGeneration", "lastTransitionTime"), _anything
    )
)
QUOTA_GROUP = _map(
    _anything,
    metadata=_METADATA,
    spec=_map(
        **dict.fromkeys(("min", "max", "weight", "lendingLimit"), _LIMITS),
        parent=_text_like(
            r"([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?",
            253,
            "a group's name: lower-case letters, digits, '-' and '.'",
        ),
        namespaces=_list_of(_NAMESPACE, may_have_nulls=False),
        namespaceSelector=_map(
            matchLabels=_map(_LABEL), matchExpressions=_list_of(_EXPRESSION, may_have_nulls=False)
        ),
        budget=_map(period=_text, hours=_LIMITS),
        reserveAfter=_text_like(".*", 64, "a duration such as 10m, or never"),
        minRuntime=_text_like(".*", 64, "a duration such as 15m"),
    ),
    status=_map(
        **dict.fromkeys(("used", "request", "runtime", "effectiveMin", "columns"), _anything),
        **dict.fromkeys(("observedGeneration", "waitingPods", "invalid"), _anything),
        conditions=_list_of(_CONDITION),
    ),
)
FLAVOR = _map(
    _anything, metadata=_METADATA, spec=_map(nodeLabels=_map(_LABEL), order=_integer, capacity=_LIMITS)
)
RESOURCE_QUOTA = _map(
    _anything,
    metadata=_METADATA,
    spec=_map(
        hard=_QUANTITIES, scopes=_list_of(_text), scopeSelector=_map(matchExpressions=_list_of(_SCOPE))
    ),
    status=_map(hard=_QUANTITIES, used=_QUANTITIES),
)
LIST = _map(
    _anything, metadata=_map(_anything, labels=_map(_text), annotations=_map(_text), resourceVersion=_text)
)
