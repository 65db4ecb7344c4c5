"""What the server may read of the engine's live records. The type checker keeps it from the rest, and from writing."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Mapping
from typing import Protocol

from quota.elastic.model.decision import Decision
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.spec import QuotaSpec


class PodView(Protocol):
    @property
    def pod(self) -> QuotaPod: ...

    @property
    def applied(self) -> QuotaPod | None: ...

    @property
    def group(self) -> str: ...

    @property
    def is_assigned(self) -> bool: ...

    @property
    def is_demand(self) -> bool: ...

    @property
    def started(self) -> float | None: ...


class GangView(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def group(self) -> str: ...

    @property
    def started(self) -> Mapping[str, PodView]: ...

    @property
    def waiting(self) -> Mapping[str, PodView]: ...

    @property
    def is_whole(self) -> bool: ...

    @property
    def refusal(self) -> Decision | None: ...

    @property
    def take_back_at(self) -> float: ...


class GangPhase(enum.Enum):
    WAITING = "waiting"
    PARTLY_BOUND = "partly_bound"
    """Some members are bound, too few, and others wait. It is taken back if that lasts."""
    RUNNING = "running"
    """Its minimum has started. Some of those members may have finished since."""


def phase_of(gang: GangView) -> GangPhase:
    if gang.take_back_at < math.inf:
        return GangPhase.PARTLY_BOUND
    return GangPhase.RUNNING if gang.is_whole or not gang.waiting else GangPhase.WAITING


class GroupView(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> QuotaSpec: ...

    @property
    def tree(self) -> str: ...

    @property
    def is_parent(self) -> bool: ...

    @property
    def shares(self) -> bool: ...

    @property
    def placement_error(self) -> str: ...

    @property
    def max(self) -> Mapping[str, int]: ...

    @property
    def pods(self) -> Mapping[str, PodView]: ...

    @property
    def parent(self) -> GroupView | None: ...

    @property
    def root(self) -> GroupView: ...

    def lineage(self) -> Iterator[GroupView]: ...
