"""Durations as people write them in flags and manifests."""

from __future__ import annotations

import math
import re

_NEVER = "never"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h|d)"


def parse_duration(text: str, may_be_never: bool = False) -> float:
    """Seconds, from `30s`, `1m30s` or `500ms`; infinite for `never`. Raises `ValueError`."""
    if may_be_never and text == _NEVER:
        return math.inf
    if not re.fullmatch(f"(?:{_PART})+", text, re.ASCII):
        examples = "0s, 5m, 1h30m or never" if may_be_never else "500ms, 30s, 5m or 1h30m"
        raise ValueError(f"{text!r} is not a duration: write {examples}")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def duration_text(seconds: float) -> str:
    """The inverse, to the millisecond."""
    if seconds == math.inf:
        return _NEVER
    text, millis = "", round(seconds * 1000)
    for unit, size in _SECONDS.items():
        count, millis = divmod(millis, round(size * 1000))
        text += f"{count}{unit}" if count else ""
    return text or "0s"
