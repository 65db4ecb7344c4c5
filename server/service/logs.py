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
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

_FLUSH_AFTER = 0.02
_encode = msgspec.json.Encoder(enc_hook=str).encode
_unwritten: list[tuple[float, str, str, Callable[..., Mapping[str, object]], tuple[object, ...]]] = []


def write_line(level: str, event: str, fields: Callable[..., Mapping[str, object]], *subject: object) -> None:
    """Log `fields(*subject)`, from the event loop. Lines that come close together are made and written together."""
    if not _unwritten:
        asyncio.get_running_loop().call_later(_FLUSH_AFTER, _flush)
    _unwritten.append((time.time(), level, event, fields, subject))


def configure_logging(level: str) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Handler()], force=True)
    logging.getLogger("server").setLevel(level.upper())
    atexit.register(_flush)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = getattr(record, "fields", {})
        if record.exc_info:
            fields = fields | {"traceback": "".join(traceback.format_exception(*record.exc_info))}
        _unwritten.append((record.created, record.levelname.lower(), record.getMessage(), dict, (fields,)))
        _flush()


def _line(at: float, level: str, event: str, fields: Mapping[str, object]) -> bytes:
    """In ASCII, so that no user's text can be a terminal's control sequence or another line."""
    now = datetime.fromtimestamp(at, UTC)
    entry = {"time": now, "level": level, "event": event, **fields}
    try:
        if (line := _encode(entry)).isascii():
            return line
    except UnicodeError:
        pass
    return json.dumps(entry | {"time": msgspec.to_builtins(now)}, separators=(",", ":"), default=str).encode()


def _flush() -> None:
    lines = [_line(at, level, event, fields(*subject)) for at, level, event, fields, subject in _unwritten[:]]
    del _unwritten[: len(lines)]
    if lines:
        # Scheduling goes on when nobody reads the log.
        with suppress(OSError, ValueError):
            sys.stderr.write(b"\n".join(lines).decode() + "\n")
            sys.stderr.flush()
