"""The engine's one clock."""

from __future__ import annotations

import time

_OFFSET = time.time() - time.monotonic()


def now() -> float:
    """Seconds since the epoch, so that it compares with pods' timestamps, but steady: setting the time ends no wait."""
    return time.monotonic() + _OFFSET
