"""What the server may read of the engine's live records. The type checker keeps it from the rest, and from writing."""

from __future__ import annotations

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


class GroupView(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> QuotaSpec: ...

    @property
    def tree(self) -> str: ...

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
