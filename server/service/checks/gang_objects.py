"""The objects that the gangs in a check rest on: those in the check itself, or else the stored ones."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from quota.elastic.engine import UnknownGangError
from quota.objects import Object
from quota.objects.kinds import Kind
from quota.resourcequota.dryrun.manifest import Manifest
from quota.resourcequota.lister import namespace_of
from server.service.checks.stored import read_one
from server.service.state import State

_AT_ONCE = 8

_Key = tuple[Kind[Any], str, str]


class GangObjects:
    """Which stored objects are needed is known only after a first run, which finds them missing."""

    def __init__(self, state: State, manifests: Sequence[Manifest]) -> None:
        self._state = state
        items = [each.item for each in reversed(manifests)]
        self._given = {(it.api_version, it.kind, namespace_of(it), it.metadata.name): it for it in items}
        self._stored: dict[_Key, Manifest | str | None] = {}
        self._wanted: set[_Key] = set()

    def find(self, kind: Kind[Any], namespace: str, name: str) -> Object | None:
        key, found = (kind, namespace, name), self._given.get((kind.api_version, kind.name, namespace, name))
        if found is None and key not in self._stored:
            self._wanted.add(key)
        elif found is None and (stored := self._stored[key]):
            if isinstance(stored, str):
                raise UnknownGangError(stored)
            found = stored.item
        if found and not isinstance(found, kind.record):
            raise UnknownGangError(f"its {kind.name} {name} cannot be read")
        return found

    async def read_wanted(self) -> bool:
        """Returns whether any was there, so that another run would come out differently."""
        wanted, self._wanted = list(self._wanted), set()
        for start in range(0, len(wanted), _AT_ONCE):
            keys = wanted[start : start + _AT_ONCE]
            found = await asyncio.gather(*(read_one(self._state, *key) for key in keys))
            self._stored.update(zip(keys, found, strict=True))
        return any(self._stored[key] for key in wanted)
