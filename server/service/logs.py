"""One JSON object a line, on standard error.

Most code logs through `logging`, with its own fields in `extra={"fields": {...}}`. Decisions go straight to
`write_line`, because a `LogRecord` costs more than the decision that it would tell of.
"""

from __future__ import annotations

import asyncio
import atexit
import json
import logging
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import msgspec

from server.service.log_output import LogOutput

_FLUSH_AFTER = 0.02
_LAST_WAIT = 1.0
"""Seconds that a slow reader gets when the process ends."""
_output, _dropped_reported, _lock = LogOutput(2), 0, threading.RLock()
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
    atexit.register(_flush_at_exit)


async def keep_writing() -> None:
    """Give a reader that fell behind the rest, even if nothing more is logged."""
    while True:
        await asyncio.sleep(_FLUSH_AFTER if _output.is_behind else 0.5)
        _flush()


def dropped_lines() -> int:
    return _output.dropped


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
    global _dropped_reported
    with _lock:
        due = _unwritten[:]
        del _unwritten[: len(due)]
        _output.write(
            [_line(at, level, event, fields(*subject)) for at, level, event, fields, subject in due]
        )
        if not _output.is_behind and (unreported := _output.dropped - _dropped_reported):
            _output.write([_line(time.time(), "warning", "log lines dropped", {"lines": unreported})])
            _dropped_reported = _output.dropped


def _flush_at_exit() -> None:
    _flush()
    _output.drain(_LAST_WAIT)
