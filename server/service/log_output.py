"""Writes the log without ever waiting for its reader."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Sequence

MOST_UNREAD = 2**20
"""Bytes that are kept for a reader that has fallen behind. Lines that come after them are dropped."""
_PIECE = getattr(select, "PIPE_BUF", 512)
"""A pipe that is ready for writing takes this many bytes at once.

The descriptor is not made non-blocking, because other programs may share it.
"""


class LogOutput:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unread = bytearray()
        self.dropped = 0
        """Lines, since the start."""

    @property
    def is_behind(self) -> bool:
        return bool(self._unread)

    def write(self, lines: Sequence[bytes]) -> None:
        self.drain()
        if len(self._unread) >= MOST_UNREAD:
            self.dropped += len(lines)
        elif lines:
            self._unread += b"\n".join(lines) + b"\n"
            self.drain()

    def drain(self, seconds: float = 0.0) -> None:
        """Write as much as the reader takes within this time."""
        until = time.monotonic() + seconds
        try:
            while self._unread:
                if not select.select([], [self._descriptor], [], max(0.0, until - time.monotonic()))[1]:
                    return
                del self._unread[: os.write(self._descriptor, self._unread[:_PIECE])]
        except BlockingIOError:
            pass
        except OSError:  # The reader has gone, or the disk is full.
            self.dropped += self._unread.count(b"\n")
            self._unread.clear()
