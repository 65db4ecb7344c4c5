"""A ring of ConfigMaps, one for each day that is kept. The names are fixed, so that a Role can list them."""

from __future__ import annotations

import asyncio
from datetime import date
from typing import NamedTuple

from quota.elastic.engine import KEPT_DAYS, day_number
from quota.objects import ObjectError
from quota.objects.decode import decode
from server.cluster.client import MERGE_PATCH, ApiClient, ApiError, path_of
from server.service import clock
from server.usage.record import CONFIG_MAPS, ConfigMap, DayRecord, UnreadableError, contents_of, read_record

_APPLY = "application/apply-patch+yaml"
_TIMEOUT = 5.0
_LABELS = {"fairweir.io/usage": "true"}
"""None of Helm's or of a release's, since a GitOps tool would then take the object for its own and prune it."""


class Slot(NamedTuple):
    record: DayRecord | None
    """None if it has none of that day."""
    version: str
    """Empty if there is no such ConfigMap."""


class Store:
    """Its calls raise `ApiError` and `UnreadableError`."""

    def __init__(self, client: ApiClient, namespace: str, prefix: str) -> None:
        self._client, self._namespace, self._prefix = client, namespace, prefix

    def key(self, day: date) -> str:
        return f"{self._namespace}/{self._name(day)}"

    async def read(self, day: date) -> Slot:
        return await unpack(await self.fetch(day), day)

    async def fetch(self, day: date) -> bytes:
        """Still packed, and so a tenth of the size. Empty if there is no such ConfigMap."""
        try:
            return await self._client.request("GET", self._path(day), timeout=_TIMEOUT)
        except ApiError as error:
            if error.status != 404:
                raise
            return b""

    def clock_error(self) -> float:
        """By how many seconds this process is ahead of the API server, as far as its last reply tells."""
        theirs = self._client.server_time()
        return 0.0 if theirs is None else clock.now() - theirs

    async def write(self, record: DayRecord, version: str) -> None:
        """Only over the version that was read. It also raises `TooLargeError`."""
        contents, path = await asyncio.to_thread(contents_of, record), self._path(record.day)
        if not version:
            # Unlike a POST, an apply can be allowed for one name. It has no data, so it overwrites none.
            metadata = {"name": self._name(record.day), "labels": _LABELS}
            empty = {"apiVersion": "v1", "kind": CONFIG_MAPS.name, "metadata": metadata}
            reply = await self._client.request(
                "PATCH",
                path,
                empty,
                params={"fieldManager": "fairweir"},
                content_type=_APPLY,
                timeout=_TIMEOUT,
            )
            found, version = await asyncio.to_thread(_slot, reply, record.day)
            if found:
                raise ApiError(409, "Conflict", "another replica has just written it")
        patch = {"metadata": {"resourceVersion": version}, **contents}
        await self._client.request("PATCH", path, patch, content_type=MERGE_PATCH, timeout=_TIMEOUT)

    def _name(self, day: date) -> str:
        return f"{self._prefix}-{day_number(day) % KEPT_DAYS:02}"

    def _path(self, day: date) -> str:
        return path_of(CONFIG_MAPS, self._namespace, self._name(day))


async def unpack(reply: bytes, day: date) -> Slot:
    return await asyncio.to_thread(_slot, reply, day) if reply else Slot(None, "")


def _slot(reply: bytes, day: date) -> Slot:
    try:
        stored = decode(reply, ConfigMap)
    except ObjectError as error:
        raise UnreadableError(str(error)) from None
    record = read_record(stored)
    if record and (record.day > day or (day - record.day).days % KEPT_DAYS):
        raise UnreadableError(f"it holds {record.day}, in the place of {day}")
    return Slot(record if record and record.day == day else None, stored.metadata.resource_version)
