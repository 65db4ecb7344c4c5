"""What a pod says of how long it runs."""

from __future__ import annotations

import math

import msgspec

OVERRUN = 60.0
"""Seconds by which a pod may outlast its end and still be expected to go."""


class Lifetime(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """In seconds. What is not stated is infinite."""

    active_deadline: float = math.inf
    """It is certain to be stopped once it has run this long, as by its own `activeDeadlineSeconds`."""
    deadline_at: float = math.inf
    """The time at which it is expected to be stopped, whether it has started or not, as by its Job's deadline."""
    expected_duration: float = math.inf
    """How long it is thought to run. Like `deadline_at`, it is only for estimates."""


def active_deadline_of(lifetime: Lifetime | None) -> float:
    return lifetime.active_deadline if lifetime else math.inf
