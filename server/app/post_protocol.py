"""HTTP/1.1 for the extender and the webhooks: a POST with a body comes in, and a reply goes out.

Every pod of the cluster waits for one such call, and aiohttp's server would add half as much again to its time.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import cast

import httptools

from server.app.connections import IDLE_TIME, LINGER_TIME
from server.app.guards import CallLimits
from server.routes import Reply, Routes, error_reply

log = logging.getLogger(__name__)

BODY_TIME = 10.0
"""Seconds for a body to arrive, so that a stalled caller does not keep its share of the limits."""
MAX_HEADERS = 2**16
"""The most bytes of headers, or of trailers, in one call."""
MAX_PIPELINED = 32
"""Calls on one connection that have not been answered. Kubernetes sends one at a time."""

_HEADERS_READ = (b"content-length", b"transfer-encoding", b"content-encoding", b"expect")
_HEAD = b"HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n%s\r\n"
_STATUSES = {each.value: f"{each.value} {each.phrase}".encode() for each in HTTPStatus}


@dataclass(slots=True)
class _Call:
    path: str
    share: int
    """The bytes that it has taken of the limits."""
    keeps_alive: bool
    body: bytearray = field(default_factory=bytearray)


class _RefusedError(Exception):
    """Raised in one of the parser's callbacks, it also stops the parser."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class PostProtocol(asyncio.Protocol):
    """One connection. Its calls are answered in order, and a call that is refused unread is its last.

    The parser calls the `on_` methods. Reading never pauses, so that a caller who hangs up is noticed at once:
    a Binding must not outlive the scheduler's wait for it. What is read is either counted by the limits or dropped.
    """

    def __init__(
        self,
        routes: Routes,
        limits: CallLimits,
        on_call: Callable[[PostProtocol], None],
        connected: set[PostProtocol],
    ) -> None:
        self._routes, self._limits, self._on_call, self._connected = routes, limits, on_call, connected
        self._loop, self._parser = asyncio.get_running_loop(), httptools.HttpRequestParser(self)
        self._url, self._headers, self._header_bytes = b"", dict[bytes, bytes](), 0
        self._arriving: _Call | None = None
        self._calls: deque[_Call] = deque()
        """Those that have arrived whole. Each keeps its share until its reply is on its way."""
        self._refusal: Reply | None = None
        self._is_stopping = self._is_backed_up = False
        self._changed: asyncio.Future[None] | None = None
        self._deadline = self._timer_at = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def stop(self) -> asyncio.Task[None]:
        """Close once the calls in flight are answered. The task that is returned ends then."""
        self._is_stopping = True
        self._wake()
        return self._task

    def cut_off(self) -> None:
        """Give up on the calls that are left. A connection that has none is closing in good order."""
        if not self._task.done():
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._task = self._loop.create_task(self._serve())
        self._connected.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self._connected.discard(self)
        self._task.cancel()
        if self._timer:
            self._timer.cancel()
        self._drop_arriving()
        while self._calls:
            self._limits.release(self._calls.pop().share)
        del self._parser  # It refers back to this object, which would live on until a collection.

    def pause_writing(self) -> None:
        self._is_backed_up = True

    def resume_writing(self) -> None:
        self._is_backed_up = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        while data and not self._refusal:
            data = self._parse(data)

    def on_message_begin(self) -> None:
        self._url, self._headers = b"", {}

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in _HEADERS_READ and self._arriving is None:  # Otherwise it is a trailer.
            self._headers[name] = value.strip().lower()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._on_call(self)
        path = (httptools.parse_url(self._url).path or b"").decode("latin-1")
        length = self._headers.get(b"content-length")
        share = self._limits.max_body if length is None else int(length)
        if refusal := self._check_head(path):
            raise _RefusedError(refusal)
        if self._parser.should_upgrade():
            return
        if refusal := self._limits.take(path, share):
            raise _RefusedError(refusal)
        is_current = self._parser.get_http_version() == "1.1"
        self._arriving = _Call(path, share, is_current and self._parser.should_keep_alive())
        self._expire_in(BODY_TIME)
        if is_current and self._headers.get(b"expect"):
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        call, self._header_bytes = self._arriving, 0
        assert call
        if len(call.body) + len(part) > call.share:
            raise _RefusedError(error_reply(413, self._limits.too_large))
        call.body += part

    def on_message_complete(self) -> None:
        if self._arriving:
            self._calls.append(self._arriving)
            self._arriving, self._deadline = None, math.inf
            self._wake()

    def _parse(self, data: bytes) -> bytes:
        """Returns what is left to parse.

        Some clients offer an upgrade to HTTP/2 with every call. The parser stops at that, so a new one is given the
        same call without the offer.
        """
        self._header_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            headers = b"".join(b"%s: %s\r\n" % each for each in self._headers.items())
            self._parser = httptools.HttpRequestParser(self)
            return b"POST %s HTTP/1.1\r\n%s\r\n%s" % (self._url, headers, data[offer.args[0] :])
        except httptools.HttpParserError as error:
            cause = error.__context__
            if isinstance(cause, _RefusedError):
                self._refuse(cause.reply)
            else:
                self._refuse(error_reply(400, f"the call is not valid HTTP: {cause or error}"[:200]))
        else:
            if self._header_bytes > MAX_HEADERS:
                self._refuse(error_reply(431, f"headers have at most {MAX_HEADERS} bytes"))
        return b""

    def _check_head(self, path: str) -> Reply | None:
        headers = self._headers
        if path not in self._routes:
            return error_reply(404, f"the paths are {', '.join(self._routes)}")
        if self._parser.get_method() != b"POST":
            return error_reply(405, "the method must be POST")
        if headers.get(b"content-encoding", b"identity") != b"identity":
            return error_reply(415, "a body must not be compressed")
        if headers.get(b"expect", b"") not in (b"", b"100-continue"):
            return error_reply(417, "only 100-continue can be expected")
        if len(self._calls) >= MAX_PIPELINED:
            return error_reply(429, f"at most {MAX_PIPELINED} calls may be in flight on one connection")
        return None

    def _refuse(self, reply: Reply) -> None:
        self._drop_arriving()
        self._refusal, self._deadline = reply, math.inf
        self._wake()

    def _drop_arriving(self) -> None:
        if self._arriving:
            self._limits.release(self._arriving.share)
            self._arriving = None

    async def _serve(self) -> None:
        with contextlib.closing(self._transport):
            while True:
                if self._calls:
                    if not await self._answer(self._calls[0]):
                        break
                elif self._refusal:
                    self._write(self._refusal, keeps_alive=False)
                    await asyncio.sleep(LINGER_TIME)
                    break
                elif self._is_stopping and not self._arriving:
                    break
                else:
                    await self._wait()

    async def _answer(self, call: _Call) -> bool:
        """Returns whether the connection stays open."""
        body = bytes(call.body)
        call.body.clear()
        try:
            reply = await self._routes[call.path](body)
        except Exception:
            log.exception("a call failed", extra={"fields": {"path": call.path}})
            reply = error_reply(500, "the call failed: see fairweir's log")
        keeps_alive = call.keeps_alive and not self._is_stopping
        self._write(reply, keeps_alive)
        while self._is_backed_up:
            await self._wait()
        self._limits.release(self._calls.popleft().share)
        if not (self._calls or self._arriving):
            self._expire_in(IDLE_TIME)
        return keeps_alive

    def _write(self, reply: Reply, keeps_alive: bool) -> None:
        status, last = _STATUSES[reply.status], b"" if keeps_alive else b"Connection: close\r\n"
        if reply.status == 405:
            last += b"Allow: POST\r\n"
        if not self._transport.is_closing():
            head = _HEAD % (status, reply.content_type.encode(), len(reply.body), last)
            self._transport.write(head + reply.body)

    def _wait(self) -> asyncio.Future[None]:
        self._changed = self._loop.create_future()
        return self._changed

    def _wake(self) -> None:
        if self._changed and not self._changed.done():
            self._changed.set_result(None)

    def _expire_in(self, seconds: float) -> None:
        """A timer that is due sooner is left to run and look again, which saves setting two for every call."""
        self._deadline = time.monotonic() + seconds
        if self._deadline < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._loop.call_later(seconds, self._check_deadline), self._deadline

    def _check_deadline(self) -> None:
        self._timer, self._timer_at = None, math.inf
        if (left := self._deadline - time.monotonic()) > 0:
            if left < math.inf:
                self._expire_in(left)
        elif self._arriving:
            self._refuse(error_reply(408, f"a body must arrive within {BODY_TIME:g} s"))
        else:
            self.stop()
