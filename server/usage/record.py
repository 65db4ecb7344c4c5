"""The stored form of one day's usage, as the data of a ConfigMap."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Container
from contextlib import suppress
from datetime import date
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace

from quota.elastic.engine import StoredDay, UsageRecent, UsageTotals, day_number, end_of
from quota.objects import Object
from quota.objects.kinds import Kind

VERSION = "1"
KEY = "usage.json.gz"
_MOST_STORED = 1_000_000
"""Bytes. The API server takes a ConfigMap of up to 1 MiB."""
_MOST_UNPACKED = 16 * 2**20

_T = TypeVar("_T")
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e100)]
_Parts = Annotated[tuple[_Amount, ...], msgspec.Meta(min_length=2, max_length=3)]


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
    """The totals hold up to this time, in seconds since 1970. Of a day that is complete, it is the end."""
    groups: dict[str, dict[str, _Parts]]
    """Then by resource: owned, borrowed and, unless it is zero, how much of both is the use of descendants."""
    half_life: _Amount | None = None
    recent: dict[str, dict[str, _Amount]] = {}
    """What each group had borrowed lately, at `at` and by that half-life."""
    unseen_seconds: _Amount = 0
    """For so long in the day, no process counted."""
    trimmed: bool = False
    """Whether some totals were dropped for lack of room."""


def record_of(
    day: date,
    at: float,
    totals: UsageTotals,
    half_life: float | None,
    recent: UsageRecent,
    unseen: float = 0,
    trimmed: bool = False,
) -> DayRecord:
    groups = {name: {key: _parts(it) for key, it in used.items()} for name, used in totals.items()}
    lately = {name: {key: _rounded(it) for key, it in each.items()} for name, each in recent.items()}
    return DayRecord(day, min(at, end_of(day)), groups, half_life, lately, _rounded(unseen), trimmed)


def as_stored_day(record: DayRecord, half_life: float | None) -> StoredDay:
    recent = record.recent if half_life and record.half_life == half_life else None
    return StoredDay(day_number(record.day), record.at, record.groups, recent, record.trimmed)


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
        record = msgspec.json.decode(text, type=DayRecord)
    except (zlib.error, ValueError, RecursionError) as error:
        raise UnreadableError(f"{KEY}: {str(error)[:200]}") from None
    return replace(record, at=min(record.at, end_of(record.day)))


def contents_of(record: DayRecord) -> dict[str, Any]:
    """The ConfigMap's fields. Raises `TooLargeError`."""
    text = msgspec.json.encode(record)
    packed = gzip.compress(text, compresslevel=6, mtime=0)
    if len(packed) > _MOST_STORED or len(text) > _MOST_UNPACKED:
        raise TooLargeError(f"the totals of {len(record.groups):,} groups do not fit in a ConfigMap")
    return {"data": {"version": VERSION, "day": record.day.isoformat()}, "binaryData": {KEY: packed}}


def trimmed_to_fit(record: DayRecord, gone: Container[tuple[str, str]]) -> DayRecord:
    """First it drops the groups and resources that are `gone`, then `recent`, and then the longest entries."""

    def without_gone(amounts: dict[str, dict[str, _T]]) -> dict[str, dict[str, _T]]:
        kept = {
            name: {key: it for key, it in each.items() if (name, key) not in gone}
            for name, each in amounts.items()
        }
        return {name: each for name, each in kept.items() if each}

    record = replace(
        record, groups=without_gone(record.groups), recent=without_gone(record.recent), trimmed=True
    )
    while True:
        with suppress(TooLargeError):
            contents_of(record)
            return record
        if record.half_life:
            record = replace(record, half_life=None, recent={})
        else:
            entries = sorted(record.groups.items(), key=lambda each: len(each[0]) + sum(map(len, each[1])))
            record = replace(record, groups=dict(entries[: len(entries) * 7 // 8]))


def _parts(amounts: tuple[float, ...]) -> tuple[float, ...]:
    rounded = tuple(map(_rounded, amounts))
    return rounded if any(rounded[2:]) else rounded[:2]


def _rounded(amount: float) -> float:
    return round(max(0.0, amount), 3)
