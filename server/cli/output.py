"""Printing, for people and for programs. Users' text is never markup or a control sequence."""

from __future__ import annotations

import json
import sys

from rich.console import Console, RenderableType

_PIPE_WIDTH = 10_000


def console() -> Console:
    """It wraps lines for a terminal only, so that a pipe gets each row whole."""
    return Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH
    )


def print_unpadded(shown: RenderableType) -> None:
    """A table pads its last column too, so one long cell would make every row wrap in a pager."""
    with (out := console()).capture() as captured:
        out.print(shown)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, sort_keys=True))
