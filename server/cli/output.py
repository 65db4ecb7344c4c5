"""Printing, for people and for programs. Users' text is never markup or a control sequence."""

from __future__ import annotations

import json
import sys

from rich.console import Console

_PIPE_WIDTH = 10_000


def console() -> Console:
    """It wraps lines for a terminal only, so that a pipe gets each row whole."""
    return Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH
    )


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, sort_keys=True))
