"""Cleans a parsed object along the fields of its record, so that it decodes to what its author meant."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from msgspec import inspect

from quota.objects import ObjectError
from quota.objects.meta import Labels, Record
from quota.quantity import Quantity, QuantityError
from quota.resources import ResourceList
from server.files.spelling import QUOTAS, field_problem, field_types
from server.files.syntax import Bare

_OTHER_BASE = re.compile(r"[-+]?0([0-9]+|[xXoObB].*)|.*_.*")
_NO_NUMBER = re.compile(r"[-+.]*[A-Za-z]{0,2}")


def clean(value: dict[str, Any], record: type[Record]) -> dict[str, Any]:
    """A copy without nulls, with text where the record has text or quantities. Raises `ObjectError`.

    Parts that the record does not keep are passed on as they are.
    """
    return _record(value, record, "", record in QUOTAS)


def as_text(value: Any) -> Any:
    """A scalar as it was written. Anything else is left for the decoder to refuse."""
    if type(value) is Bare:
        return value.text
    return str(value).lower() if type(value) in (bool, int) else value


def _record(value: dict[str, Any], record: type[Record], path: str, in_quota: bool) -> dict[str, Any]:
    types, cleaned = field_types(record), {}
    for key, entry in value.items():
        shape = types.get(key)
        if shape is None and (problem := field_problem(record, key, in_quota)):
            raise ObjectError(f"{path}{key}: {problem}")
        if entry is not None and key != "managedFields":
            kept = shape is None or type(entry) is str
            cleaned[key] = entry if kept else _field(entry, shape, path + key, in_quota)
    return cleaned


def _field(value: Any, shape: Any, path: str, in_quota: bool) -> Any:
    match type(shape), value:
        case inspect.StrType, _:
            return as_text(value)
        case inspect.StructType, dict():
            return _record(value, shape.cls, f"{path}.", in_quota)
        case inspect.VarTupleType, list():
            return [
                _field(item, shape.item_type, f"{path}[{index}]", in_quota)
                for index, item in enumerate(value)
                if item is not None
            ]
        case inspect.UnionType, _:
            return _field(value, shape.types[0], path, in_quota)
        case inspect.CustomType, dict() if shape.cls is ResourceList:
            return {name: _quantity(entry, f"{path}.{name}") for name, entry in value.items()}
        case inspect.CustomType, dict():
            if shape.cls is Labels:
                _check_labels(value, path)
            if in_quota and path.endswith((".matchLabels", ".nodeLabels")) and None in value.values():
                raise ObjectError(
                    f'{path}: the API server drops a label with no value; give one, or write ""'
                )
            return {key: "" if entry is None else as_text(entry) for key, entry in value.items()}
    return value


def _check_labels(labels: dict[str, Any], path: str) -> None:
    """A word processor's quotes around `true`, or its dashes, would make a label mean something else."""
    for key, text in labels.items():
        if not key.isascii() or (type(text) is str and not text.isascii()):
            raise ObjectError(
                f"{path}.{key}: {as_text(text)!r}: a label is ASCII; use plain quotes and dashes"
            )


def _quantity(value: Any, path: str) -> str:
    text = as_text(value)
    # Kubernetes reads the `Gi` that is left of `${UNSET}Gi` as zero.
    if type(text) is not str or _NO_NUMBER.fullmatch(text):
        raise ObjectError(f"{path}: expected a quantity such as 2, 500m or 4Gi; give one or remove the entry")
    number = value.value if type(value) is Bare else value
    if type(number) in (int, float) and _OTHER_BASE.fullmatch(text):
        raise ObjectError(f"{path}: {text} is {number} to YAML; write the amount in plain decimal digits")
    try:
        quantity = Quantity(text)
    except QuantityError as error:
        raise ObjectError(f"{path}: {error}") from None
    through_float = type(number) is float or (type(number) is int and abs(number) >= 2**63)
    if through_float and Decimal(repr(float(text))) != Decimal(text):
        raise ObjectError(f'{path}: kubectl would round {text}; write it in quotes, as "{text}"')
    # A status is a controller's report, and some have been seen to count below zero.
    if text.startswith("-") and quantity and not path.startswith("status."):
        raise ObjectError(f"{path}: {text} is negative")
    return text
