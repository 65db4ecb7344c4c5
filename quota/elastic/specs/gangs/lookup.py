"""The other objects that a gang rests on, and what all readers of a gang's keys share."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from quota.objects import Object
from quota.objects.kinds import Kind

RecordT = TypeVar("RecordT", bound=Object)

Lookup = Callable[[Kind[Any], str, str], Object | None]
"""By kind, namespace and name. Raises `UnknownGangError` if it cannot tell whether there is such an object."""

_NUMBER = re.compile(r"\+?[0-9]{1,9}")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}")
_MOST_QUOTED = 64


class GangError(Exception):
    """The gang cannot start as it is declared. The message says why."""


class UnknownGangError(GangError):
    """An object that the gang rests on is missing, or cannot be read."""


def require(lookup: Lookup, kind: Kind[RecordT], namespace: str, name: str, uid: str = "") -> RecordT:
    found = lookup(kind, namespace, name)
    if not isinstance(found, kind.record) or (uid and found.metadata.uid not in (uid, "")):
        raise UnknownGangError(f"its {kind.name} {name} ({kind.api_version}) does not exist")
    return found


def number(key: str, text: str, least: int = 0, otherwise: str = "") -> int:
    if not _NUMBER.fullmatch(text.strip()) or int(text) < least:
        raise GangError(f"{key} is {quoted(text)}, and must be a whole number of {least} or more{otherwise}")
    return int(text)


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def name_in(key: str, text: str) -> str:
    if not is_name(text):
        raise GangError(f"{key} is {quoted(text)}, and must be up to 253 letters, digits, '-', '_' and '.'")
    return text


def quoted(text: str) -> str:
    return repr(text if len(text) <= _MOST_QUOTED else text[:_MOST_QUOTED] + "...")
