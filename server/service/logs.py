"""One JSON object a line, on standard error.

Most code logs through `logging`, with its own fields in `extra={"fields": {...}}`. Decisions go straight to
`write_line`, because a `LogRecord` costs more than the decision that it would tell of.
"""

from __future__ import annotations

import asyncio
import atexit
import json
import logging
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

_encode = msgspec.json.Encoder(enc_hook=str).encode
_unwritten: list[bytes] = []


def write_line(level: str, event: str, fields: Mapping[str, object]) -> None:
    """Call it on the event loop. The lines of one turn go out in one write."""
    if not _unwritten:
        asyncio.get_running_loop().call_soon(_flush)
    _unwritten.append(_line(level, event, fields))


def configure_logging(level: str) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Handler()], force=True)
    logging.getLogger("server").setLevel(level.upper())
    atexit.register(_flush)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = getattr(record, "fields", {})
        if record.exc_info:
            fields = fields | {"traceback": "".join(traceback.format_exception(*record.exc_info))}
        _unwritten.append(_line(record.levelname.lower(), record.getMessage(), fields))
        _flush()


def _line(level: str, event: str, fields: Mapping[str, object]) -> bytes:
    """In ASCII, so that no user's text can be a terminal's control sequence or another line."""
    now = datetime.now(UTC)
    entry = {"time": now, "level": level, "event": event, **fields}
    try:
        if (line := _encode(entry)).isascii():
            return line
    except UnicodeError:
        pass
    return json.dumps(entry | {"time": msgspec.to_builtins(now)}, separators=(",", ":"), default=str).encode()


def _flush() -> None:
    lines = _unwritten[:]
    del _unwritten[: len(lines)]
    if lines:
        # Scheduling goes on when nobody reads the log.
        with suppress(OSError, ValueError):
            sys.stderr.write(b"\n".join(lines).decode() + "\n")
            sys.stderr.flush()
