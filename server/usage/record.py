"""The stored form of one day's usage, as the data of a ConfigMap."""

from __future__ import annotations

import gzip
import zlib
from datetime import date
from typing import Annotated, Any

import msgspec

from quota.elastic.engine import UsageRecent, UsageTotals
from quota.objects import Object
from quota.objects.kinds import Kind

VERSION = "1"
KEY = "usage.json.gz"
_MOST_STORED = 1_000_000
"""Bytes. The API server takes a ConfigMap of up to 1 MiB."""
_MOST_UNPACKED = 16 * 2**20

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e100)]


class UnreadableError(Exception):
    """The ConfigMap holds something that this version must not replace."""


class TooLargeError(Exception):
    pass


class ConfigMap(Object):
    data: dict[str, str] | None = None
    binary_data: dict[str, bytes] | None = None


CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps", ConfigMap)


class DayRecord(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """Amounts are millicores for cpu, and bytes or units otherwise, times seconds."""

    day: date
    at: Annotated[float, msgspec.Meta(ge=0, le=1e11)]
    """When the writer last counted, in seconds since 1970."""
    groups: dict[str, dict[str, tuple[_Amount, _Amount]]]
    """Then by resource: owned and borrowed."""
    half_life: _Amount | None = None
    recent: dict[str, dict[str, _Amount]] = {}
    """What each group had borrowed lately, at `at` and by that half-life."""


def record_of(
    day: date, at: float, totals: UsageTotals, half_life: float | None, recent: UsageRecent
) -> DayRecord:
    groups = {
        name: {resource: (_rounded(pair[0]), _rounded(pair[1])) for resource, pair in used.items()}
        for name, used in totals.items()
    }
    lately = {name: {key: _rounded(it) for key, it in each.items()} for name, each in recent.items()}
    return DayRecord(day, at, groups, half_life, lately)


def read_record(stored: ConfigMap) -> DayRecord | None:
    """None if it is empty. Raises `UnreadableError`."""
    data, binary = stored.data or {}, stored.binary_data or {}
    if not (data or binary):
        return None
    if "version" not in data or (data["version"] == VERSION and KEY not in binary):
        raise UnreadableError("it holds something other than usage")
    if data["version"] != VERSION:
        raise UnreadableError(f"its version is {data['version'][:20]!r}, and this fairweir reads {VERSION!r}")
    try:
        unpacking = zlib.decompressobj(16 + zlib.MAX_WBITS)
        text = unpacking.decompress(binary[KEY], _MOST_UNPACKED)
        if not unpacking.eof:
            raise UnreadableError(f"{KEY} is cut short, or too large")
        return msgspec.json.decode(text, type=DayRecord)
    except (zlib.error, ValueError, RecursionError) as error:
        raise UnreadableError(f"{KEY}: {str(error)[:200]}") from None


def contents_of(record: DayRecord) -> dict[str, Any]:
    """The ConfigMap's fields. Raises `TooLargeError`."""
    text = msgspec.json.encode(record)
    packed = gzip.compress(text, compresslevel=6, mtime=0)
    if len(packed) > _MOST_STORED or len(text) > _MOST_UNPACKED:
        raise TooLargeError(f"the totals of {len(record.groups):,} groups do not fit in a ConfigMap")
    return {"data": {"version": VERSION, "day": record.day.isoformat()}, "binaryData": {KEY: packed}}


def _rounded(amount: float) -> float:
    return round(max(0.0, amount), 3)
