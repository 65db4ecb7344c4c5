"""The stored form of a day."""

import gzip
import random
from datetime import date

import pytest

from server.usage.record import (
    KEY,
    ConfigMap,
    TooLargeError,
    UnreadableError,
    contents_of,
    read_record,
    record_of,
    trimmed_to_fit,
)

DAY = date(2026, 3, 1)
FIRST_VERSION = b"""{"day": "2026-03-01", "at": 1772366400.5,
"groups": {"vision": {"cpu": [8000, 0.25]}, "lab": {"cpu": [9000, 0, 8000.25]}},
"halfLife": 86400, "recent": {"vision": {"cpu": 0.125}}, "unseenSeconds": 12.5, "trimmed": true}"""


def stored(text, version="1"):
    return ConfigMap(data={"version": version}, binary_data={KEY: gzip.compress(text)})


def test_the_first_version_stays_readable_and_is_what_is_written():
    totals = {"vision": {"cpu": (8000, 0.25, 0)}, "lab": {"cpu": (9000, 0, 8000.25)}}
    record = record_of(DAY, 1772366400.5, totals, 86400, {"vision": {"cpu": 0.125}}, 12.5, trimmed=True)
    written = contents_of(record)
    assert read_record(stored(FIRST_VERSION)) == record
    assert read_record(ConfigMap(data=written["data"], binary_data=written["binaryData"])) == record
    assert read_record(ConfigMap()) is None


@pytest.mark.parametrize(
    ("found", "why"),
    [
        (stored(FIRST_VERSION, "2"), "its version is '2'"),
        (ConfigMap(data={"settings": "x"}), "something other than usage"),
        (ConfigMap(data={"version": "1"}), "something other than usage"),
        (ConfigMap(data={"version": "1"}, binary_data={KEY: b"text"}), KEY),
        (ConfigMap(data={"version": "1"}, binary_data={KEY: gzip.compress(FIRST_VERSION)[:-9]}), "cut short"),
        (stored(b" " * 2**24 + FIRST_VERSION), "too large"),
        (stored(FIRST_VERSION.replace(b"8000", b"-1")), ">= 0"),
        (stored(FIRST_VERSION.replace(b"8000", b"1e300")), "<= 1e"),
        (stored(FIRST_VERSION.replace(b"halfLife", b"more")), "unknown field"),
        (stored(FIRST_VERSION.replace(b"8000, ", b"")), "length >= 2"),
        (stored(b"\xff"), KEY),
    ],
)
def test_anything_else_is_unreadable(found, why):
    with pytest.raises(UnreadableError, match=why):
        read_record(found)


def test_five_thousand_busy_groups_fit_and_too_many_are_refused():
    def day_with(groups):
        chance, levels = random.Random(0), {"cpu": 1e10, "memory": 1e17, "a.io/gpu": 1e6, "a.io/gpu@x": 1e6}
        totals = {
            f"team-{number}": {name: (chance.random() * n, chance.random() * n) for name, n in levels.items()}
            for number in range(groups)
        }
        recent = {name: {key: sum(pair) for key, pair in used.items()} for name, used in totals.items()}
        return record_of(DAY, 0, totals, 86400, recent)

    assert len(contents_of(day_with(5000))["binaryData"][KEY]) < 2**19
    with pytest.raises(TooLargeError, match="12,000 groups"):
        contents_of(day_with(12_000))


@pytest.mark.parametrize("has_gone", [True, False])
def test_a_day_that_is_too_large_keeps_the_other_groups(monkeypatch, has_gone):
    monkeypatch.setattr("server.usage.record._MOST_STORED", 2000)
    chance = random.Random(0)
    junk = {chance.randbytes(80).hex(): {"cpu": (0, 1)} for _ in range(100)}
    gone = {(name, "cpu") for name in junk if has_gone}
    record = trimmed_to_fit(record_of(DAY, 0, junk | {"vision": {"cpu": (1, 2)}}, 86400, {}), gone)
    assert (record.groups["vision"], record.trimmed) == ({"cpu": (1, 2)}, True)
    assert (len(record.groups) == 1, bool(record.half_life)) == (has_gone, has_gone)
    assert len(contents_of(record)["binaryData"][KEY]) <= 2000
