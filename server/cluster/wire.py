"""The list and watch calls for one kind. Objects stay undecoded, so that one bad one spoils no others."""

from __future__ import annotations

import math
import time
from collections.abc import AsyncGenerator
from typing import Any, TypeVar

import msgspec

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import Kind
from server.cluster.client import JSON, METADATA_ONLY, METADATA_ONLY_LIST, ApiClient, ApiError, path_of
from server.cluster.timing import Timings

T = TypeVar("T")

PAGE_SIZE = 250
"""A page is split in one step, and this many pods take about 2 ms."""


class GarbledError(ApiError):
    """A reply that claimed success is not what the API defines."""

    def __init__(self, message: str) -> None:
        super().__init__(0, "UnreadableReply", message)


class EndedEarlyError(ApiError):
    """A watch was closed in good order, but long before its time."""

    def __init__(self) -> None:
        super().__init__(0, "EndedEarly", "the watch was closed before its time")


class Identity(msgspec.Struct, rename="camel", gc=False):
    resource_version: str
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Identified(msgspec.Struct, gc=False):
    metadata: Identity


class _ListMeta(msgspec.Struct, rename={"version": "resourceVersion", "next": "continue"}):
    version: str
    next: str = ""


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None


class Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


def identify(raw: msgspec.Raw) -> Identity:
    return _read(raw, _Identified).metadata


def _read(source: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return decode(source, shape)
    except ObjectError as error:
        raise GarbledError(str(error)) from None


class Source:
    """A kind's collection in one namespace, or across all."""

    def __init__(
        self, client: ApiClient, kind: Kind[Any], field_selector: str, timings: Timings, namespace: str = ""
    ) -> None:
        self._client = client
        self._path = path_of(kind, namespace)
        self._metadata_only = kind.record is Object
        self._params = {"fieldSelector": field_selector} if field_selector else {}
        self._timings = timings

    async def page(self, token: str = "", limit: int = PAGE_SIZE) -> Page:
        """The first page is a consistent read, and the pages after it are of the same moment."""
        params = self._params | {"limit": str(limit)} | ({"continue": token} if token else {})
        accept = METADATA_ONLY_LIST if self._metadata_only else JSON
        reply = await self._client.request(
            "GET", self._path, params=params, accept=accept, timeout=self._timings.page
        )
        return _read(reply, Page)

    async def events(self, version: str, seconds: float) -> AsyncGenerator[Event, None]:
        """What happened after `version`, for about `seconds`. Any other ending is an `ApiError`."""
        params = self._params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(math.ceil(seconds)),
        }
        accept, silence = METADATA_ONLY if self._metadata_only else JSON, seconds + self._timings.grace
        unfinished: list[bytes] = []
        async with self._client.stream(self._path, params, accept=accept, silence=silence) as chunks:
            opened = time.monotonic()
            async for chunk in chunks:
                *lines, rest = chunk.split(b"\n")
                if lines and unfinished:
                    lines[0] = b"".join([*unfinished, lines[0]])
                    unfinished.clear()
                if rest:
                    unfinished.append(rest)
                for line in filter(None, lines):
                    event = _read(line, Event)
                    if event.type == "ERROR":
                        raise ApiError.from_reply(bytes(event.object))
                    yield event
            lasted = time.monotonic() - opened
        if unfinished:
            raise ApiError(0, "ConnectionFailed", "the watch ended in the middle of an event")
        if lasted < seconds / 2:
            raise EndedEarlyError
