"""Tables and colours, for people. Users' text is never markup or a control sequence."""

from __future__ import annotations

import sys

from rich.console import Console, RenderableType
from rich.table import Table

_PIPE_WIDTH = 10_000


def console() -> Console:
    """It wraps lines for a terminal only, so that a pipe gets each row whole."""
    return Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH
    )


def borderless_table() -> Table:
    return Table(box=None, pad_edge=False, header_style="bold")


def print_unpadded(shown: RenderableType) -> None:
    """A table pads its last column too, so one long cell would make every row wrap in a pager."""
    with (out := console()).capture() as captured:
        out.print(shown)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
