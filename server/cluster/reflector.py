"""Keeps one kind's mirror current through every failure, and knows when it was last certain to be."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Generic

import msgspec

from quota.objects.kinds import Kind
from server.cluster.client import ApiError
from server.cluster.mirror import Mirror
from server.cluster.store import RecordT
from server.cluster.timing import Backoff, TimeSlice, Timings
from server.cluster.wire import EndedEarlyError, Event, GarbledError, Page, Source, identify

log = logging.getLogger(__name__)

FORBIDDEN, NOT_SERVED, _GONE = 403, 404, 410
_PAGE_TRIES = 5


class Reflector(Generic[RecordT]):
    """Lists, then watches, for ever. `on_progress` is called when any of its public attributes changes.

    Only a kind with `is_served`, which asks discovery, may be absent.
    """

    def __init__(
        self,
        kind: Kind[RecordT],
        source: Source,
        mirror: Mirror[RecordT],
        *,
        is_served: Callable[[], Awaitable[bool]] | None,
        timings: Timings,
        time_slice: TimeSlice,
        on_progress: Callable[[], None],
    ) -> None:
        self.kind = kind
        self.mirror = mirror
        self.current_at = -math.inf
        """The last moment, on the monotonic clock, that the mirror is known to reflect."""
        self.asked_at = -math.inf
        """When the last list began that was completed, forbidden or not served."""
        self.version = ""
        """Where a watch would resume; empty while a list is due or under way."""
        self.error: ApiError | None = None
        """The last failure, until something works again."""
        self.refusal: ApiError | None = None
        """The same for a 403 or 404 alone, which a later failure of another sort does not undo."""
        self.is_installed: bool | None = None
        """What discovery said of a refusal, if it could be asked."""
        self._source = source
        self._is_served = is_served
        self._may_be_absent = is_served is not None
        self._timings = timings
        self._time_slice = time_slice
        self._on_progress = on_progress
        self._backoff = Backoff(timings)
        self._list_began = -math.inf
        self._watch_works = False
        self._task: asyncio.Task[None] | None = None

    @property
    def synced(self) -> bool:
        return self.current_at > -math.inf

    def start(self) -> None:
        self._task = asyncio.create_task(self._run(), name=f"watch {self.kind.resource}")

    def cancel(self) -> asyncio.Task[None] | None:
        task, self._task = self._task, None
        if task is not None:
            task.cancel()
        return task

    async def latest_version(self) -> str:
        return (await self._source.page(limit=1)).metadata.version

    def reached(self, version: str) -> bool:
        """Versions are etcd's revisions. Where a server's are not numbers, only equal ones compare."""
        if self.version.isdecimal() and version.isdecimal():
            return int(self.version) >= int(version)
        return self.version == version

    def list_after(self, moment: float) -> None:
        """See that a list begins after this moment, if none has."""
        if self._list_began < moment and self.cancel():
            self.version = ""
            self.start()

    async def _run(self) -> None:
        while True:
            try:
                await (self._watch() if self.version else self._list())
            except ApiError as error:
                await self._recover(error)
            except Exception as error:
                log.exception("watching %s failed unexpectedly", self.kind.resource)
                await self._recover(GarbledError(repr(error)))

    async def _list(self) -> None:
        self._list_began = time.monotonic()
        self._watch_works = False
        version = ""

        async def pages() -> AsyncGenerator[Sequence[msgspec.Raw], None]:
            nonlocal version
            page = await self._source.page()
            while page.metadata.next:
                # The server prepares the next page while this one is applied.
                following = asyncio.create_task(self._next_page(page.metadata.next))
                try:
                    yield page.items or ()
                    page = await following
                finally:
                    if not following.cancel() and not following.cancelled():
                        following.exception()  # Or asyncio would log it as never retrieved.
            yield page.items or ()
            version = page.metadata.version

        async with aclosing(pages()) as listed:
            await self.mirror.replace(listed)
        if not version:
            raise GarbledError("the list has no resourceVersion")
        self.version, self.asked_at = version, self._list_began
        self._confirm(self._list_began)

    async def _next_page(self, token: str) -> Page:
        """A busy server is asked for the same page again, or a long list might never get through."""
        backoff = Backoff(self._timings)
        for _ in range(_PAGE_TRIES - 1):
            try:
                return await self._source.page(token)
            except ApiError as error:
                if 400 <= error.status < 500 and error.status != 429:
                    raise
                await backoff.wait(error.retry_after)
        return await self._source.page(token)

    async def _watch(self) -> None:
        """An open connection proves nothing, and after a gap nor does an event, which may be an old one.

        So the first watch after a list or a failure is a short one, which counts once it has ended well.
        """
        seconds = self._timings.watch if self._watch_works else self._timings.probe
        first_version = self.version
        try:
            async with aclosing(self._source.events(self.version, seconds)) as events:
                async for event in events:
                    self.version = self._apply(event)
                    if self._watch_works:
                        self.current_at = time.monotonic()
                    self._on_progress()
                    if self._time_slice.spent():
                        await asyncio.sleep(0)
        except EndedEarlyError:
            if self.version == first_version:
                raise
            return  # The server drops a watcher that has fallen behind, which should come back at once.
        self._watch_works = True
        self._backoff.reset()
        self._confirm(time.monotonic())

    def _apply(self, event: Event) -> str:
        if event.type in ("ADDED", "MODIFIED"):
            return self.mirror.put(event.object)
        identity = identify(event.object)
        if event.type == "DELETED":
            self.mirror.remove(identity.namespace, identity.name)
        elif event.type != "BOOKMARK":
            raise GarbledError(f"unknown event type {event.type!r}")
        return identity.resource_version

    def _confirm(self, moment: float) -> None:
        if self.error is not None and self.error.status != _GONE:
            log.info("%s can be read again", self.kind.resource)
        self.current_at = max(self.current_at, moment)
        self.error = self.refusal = self.is_installed = None
        self._on_progress()

    async def _recover(self, error: ApiError) -> None:
        listing = not self.version
        self._watch_works = False
        if listing and error.status in (FORBIDDEN, NOT_SERVED):
            await self._ask_discovery(error.status)
        # A proxy with no server behind it may answer 404 to everything, and that must not empty a kind.
        if listing and error.status == NOT_SERVED and self._may_be_absent and self.is_installed is not False:
            error = ApiError(0, "NotFound", f"discovery does not confirm that the kind is gone ({error})")
        absent = error.status == NOT_SERVED and self._may_be_absent
        if self.error is None or self.error.status != error.status:
            level = logging.INFO if absent or error.status == _GONE else logging.WARNING
            log.log(level, "cannot %s %s: %r", "list" if listing else "watch", self.kind.resource, str(error))
        self.error = error
        if _needs_list(error):
            self.version = ""
        # A watch's 404 is checked by a list before anything is deleted.
        refused = error.status == FORBIDDEN or (error.status == NOT_SERVED and listing)
        if refused:
            if absent:
                await self.mirror.clear()
                self.current_at = self._list_began
            self.refusal, self.asked_at = error, self._list_began
        self._on_progress()
        if refused and (self._may_be_absent or not self.synced):
            await asyncio.sleep(self._timings.poll)
        else:
            await self._backoff.wait(error.retry_after)

    async def _ask_discovery(self, status: int) -> None:
        """Once for each run of refusals, or until it answers."""
        if self._is_served and (
            self.is_installed is None or not self.refusal or self.refusal.status != status
        ):
            try:
                self.is_installed = await self._is_served()
            except ApiError as error:
                # Where discovery itself is forbidden, a 404 is all that there is to go by.
                self.is_installed = False if (status, error.status) == (NOT_SERVED, FORBIDDEN) else None


def _needs_list(error: ApiError) -> bool:
    """Whether a watch from the same version would only fail in the same way."""
    return (
        error.status in (400, NOT_SERVED, _GONE)
        or isinstance(error, GarbledError)
        or "Too large resource version" in error.message  # etcd was restored from a backup.
    )
