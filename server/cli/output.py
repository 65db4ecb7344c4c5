"""Printing, for people and for programs. Users' text is never markup or a control sequence."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

from rich.console import Console

if TYPE_CHECKING:
    from google.protobuf.message import Message

_PIPE_WIDTH = 10_000


def console() -> Console:
    """It wraps lines for a terminal only, so that a pipe gets each row whole."""
    return Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH
    )


def as_data(message: Message) -> dict[str, Any]:
    """A message under its proto field names, with defaults written out."""
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, sort_keys=True))
